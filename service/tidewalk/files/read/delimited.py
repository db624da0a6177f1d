"""Reads CSV, TSV and lists separated by spaces."""

import polars as pl

from tidewalk.files.read.columns import Columns
from tidewalk.files.read.formats import NO_FLAW, Blocks, Source
from tidewalk.files.read.header import COMMENT, REMARK, SPACES, find_header
from tidewalk.files.read.layouts import layout_of
from tidewalk.files.read.rejects import TITLES
from tidewalk.files.read.text import Block
from tidewalk.files.read.values import fits

_SINGLE_SPACES = ((REMARK, ""), (r"[^\S\n]{2,}|[^\S\n ]", " "), (r"(?m)^ | $", ""))
_STRAY = "\uffff"  # no character, so it can stand in for a quote that is part of a cell's text


class Delimited(Source):
    has_types = False

    def _open(self, columns: Columns) -> Columns:
        self.layout = layout_of(head := self.file.head())
        head = _respelt(pl.Series([head]), self.layout.respellings).item()
        self._header = header = find_header(head, columns.following(self.layout), self.layout)
        self.separator, self.names = header.separator, header.names
        return columns.by_position(header.positions)

    def holds_numbers(self, index: int) -> bool:
        return fits("number", self, index, strictly=True)

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        header, width = self._header, len(self.names)
        cells = {key: pl.col(str(index)) for key, index in wanted.items()}
        first, last, beyond = (pl.col(str(n)) for n in (0, header.least_width - 1, width))
        too_long = (beyond.str.strip_chars() != "").fill_null(False) & (not self.layout.long_rows)
        shaped = last.is_not_null() & ~too_long & header.may_tag
        shaped &= first.str.contains(r"\w" if self.separator == SPACES else "")
        flaw = (
            pl.when((pl.col("line") < header.first_line) | (first.str.contains(COMMENT) & ~shaped))
            .then(pl.lit(TITLES))
            .when(pl.col("flaw").is_not_null())
            .then("flaw")
            .when(too_long)
            .then(pl.lit(f"more than {width} cells, so a separator is out of place"))
            .when(first.str.starts_with("# "))
            .then(pl.lit("starts like a comment"))
            .when(pl.all_horizontal(cells[key] == self.names[n] for key, n in wanted.items()))
            .then(pl.lit("repeats the header"))
        )
        indices = sorted({0, header.least_width - 1, width, *wanted.values()})
        for block in self.file.blocks(size):
            data, records = self._records(block)
            rows = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema={str(index): pl.String for index in range(width + 1)},
                columns=indices,
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
            if data is not block.data:
                rows = rows.select(pl.all().str.replace_all(_STRAY, '"', literal=True))
            rows = rows.with_columns(*records)[1:].remove(pl.col("line") == header.line)
            yield rows.select("line", flaw=flaw, **cells), block.done

    def _records(self, block: Block) -> tuple[bytes, list[pl.Expr] | pl.DataFrame]:
        """Return the block as well-formed CSV, and the `line` and `flaw` of each of its records.

        polars would join the lines between two stray quotes, so those must not reach it.
        """
        separator, before = self.separator, block.first_line - 1
        respellings = self.layout.respellings + _SINGLE_SPACES * (separator == SPACES)
        if not respellings and b'"' not in block.data:
            return block.data, [NO_FLAW, (pl.int_range(pl.len()) + before).alias("line")]
        padded_quote = rf'([\n{separator}]) +("[^"]|""[\n{separator}])', "$1$2"
        text = _respelt(pl.Series([block.data]).cast(pl.String), (*respellings, padded_quote))
        quoted, record, end = r'"(?:[^"]|"")*"', pl.col("record"), rf"\n{separator}"
        strict, loose = (
            rf"(?:(?:{quoted}|{bare})[{separator}])*(?:{quoted}|{bare})\n"
            for bare in (rf'[^"{end}]*', rf'(?:[^"{end}][^{end}]*)?')  # the second has 12" pipe
        )
        records = text.str.extract_all(rf"{loose}|.*\n").explode().to_frame("record")
        records = records.with_columns(
            odd=pl.when(~record.str.contains(rf"\A{strict}\z")).then(record)
        )
        cell, lines = pl.element(), record.str.count_matches("\n", literal=True)
        masked = cell.str.replace_all('"', _STRAY, literal=True)
        masked = pl.when(cell.str.contains(rf"\A{quoted}[{end}]\z")).then(cell).otherwise(masked)
        mended = pl.col("odd").str.extract_all(rf"(?:{quoted}|[^{end}]*)[{end}]").list.eval(masked)
        data = records.select(pl.coalesce(mended.list.join(""), record).str.join()).item().encode()
        broken = ~pl.col("odd").str.contains(rf"\A{loose}\z")
        return data, records.select(
            flaw=pl.when(broken).then(pl.lit("a quote is out of place")),
            line=(lines.cum_sum() - lines).cast(pl.Int64) + before,
        )


def _respelt(text: pl.Series, respellings: tuple[tuple[str, str], ...]) -> pl.Series:
    for pattern, replacement in respellings:
        text = text.str.replace_all(pattern, replacement)
    return text
