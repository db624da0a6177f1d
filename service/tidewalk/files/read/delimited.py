"""Reads CSV, TSV and lists separated by spaces."""

import polars as pl

from tidewalk.files.read.columns import Chooser
from tidewalk.files.read.formats import NO_FLAW, Blocks, Source
from tidewalk.files.read.header import COMMENT, REMARK, SPACES, find_header
from tidewalk.files.read.layouts import layout_of
from tidewalk.files.read.rejects import TITLES
from tidewalk.files.read.text import File

_SINGLE_SPACES = ((REMARK, ""), (r"[^\S\n]{2,}|[^\S\n ]", " "), (r" \n ?|\n ", "\n"))
_STRAY = "\uffff"  # no character, so it can stand in for a quote that is part of a cell's text


class Delimited(Source):
    def __init__(self, file: File, chooser: Chooser) -> None:
        layout = layout_of(head := file.head())
        head = _respelt(head.encode(), layout.respellings).decode()
        self._header = header = find_header(head, chooser.following(layout), layout)
        self.separator, self.doubt = header.separator, header.doubt
        super().__init__(file, header.names, chooser.by_position(header.fields), layout)

    def _cells(self, wanted: dict[str, int], size: int | None) -> Blocks:
        header, width = self._header, len(self.columns)
        cells = {key: pl.col(str(index)) for key, index in wanted.items()}
        respellings = self.layout.respellings + _SINGLE_SPACES * (self.separator == SPACES)
        for block in self.file.blocks(size):
            data = _respelt(block.data, respellings)
            data, records = _with_sound_quotes(data, self.separator)
            rows = pl.read_csv(
                data,
                has_header=False,
                separator=self.separator,
                schema={str(index): pl.String for index in range(width + 1)},
                columns=sorted({0, header.least_width - 1, width, *wanted.values()}),
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
            if isinstance(records, pl.DataFrame):
                rows = rows.select(pl.all().str.replace_all(_STRAY, '"', literal=True))
            rows = rows.with_columns(*records).with_columns(pl.col("line") + block.first_line - 1)
            rows = (
                rows[1:].remove(line=header.line) if block.first_line <= header.line else rows[1:]
            )
            flaw = self._flaw(wanted, has_marks=any(mark in data for mark in b"#%`"))
            yield rows.select("line", flaw=flaw, **cells), block.done

    def _flaw(self, wanted: dict[str, int], has_marks: bool) -> pl.Expr:
        """Say why a line is no row. Without the marks of comments, the slow tests are spared."""
        header, width = self._header, len(self.columns)
        first, last, beyond = (pl.col(str(n)) for n in (0, header.least_width - 1, width))
        first = first if has_marks else pl.lit("")
        too_long = (beyond.str.strip_chars() != "").fill_null(False) & (not self.layout.long_rows)
        shaped = last.is_not_null() & ~too_long & header.may_tag
        shaped &= first.str.contains(r"\w") if self.separator == SPACES else True
        return (
            pl.when((pl.col("line") < header.first_line) | (first.str.contains(COMMENT) & ~shaped))
            .then(pl.lit(TITLES))
            .when(pl.col("flaw").is_not_null())
            .then("flaw")
            .when(too_long)
            .then(pl.lit(f"more than {width} cells, so a separator is out of place"))
            .when(first.str.starts_with("# "))
            .then(pl.lit("starts like a comment"))
            .when(pl.all_horizontal(pl.col(str(n)) == header.names[n] for n in wanted.values()))
            .then(pl.lit("repeats the header"))
        )


def _with_sound_quotes(data: bytes, separator: str) -> tuple[bytes, list[pl.Expr] | pl.DataFrame]:
    """Return well-formed CSV, and the `line` and `flaw` of each of its records.

    polars would silently join the lines between two stray quotes, so those must not reach it.
    """
    end, quoted = rf"\n{separator}", r'"(?:[^"]|"")*"'
    one_line = rf'(?:"(?:[^"\n]|"")*"|[^"{end}]*)'
    if b'"' not in data or _text(data).str.contains(rf"\A(?:{one_line}[{end}])*\z").item():
        return data, [NO_FLAW, pl.int_range(pl.len()).alias("line")]
    text = _text(data).str.replace_all(rf'([{end}]) +("[^"]|""[{end}])', "$1$2")
    cell = rf'(?:{quoted}|[^"{end}][^{end}]*)?'  # 12" pipe is a cell, but "open is none
    sound, record = rf"(?:{cell}[{separator}])*{cell}\n", pl.first()
    records = text.str.extract_all(rf"{sound}|.*\n").explode().to_frame()
    cells = records.select(record.str.extract_all(rf"(?:{quoted}|[^{end}]*)[{end}]").explode())
    masked = cells.to_series().str.replace_all('"', _STRAY, literal=True)
    mended = pl.when(pl.first().str.contains(rf"\A{quoted}[{end}]\z")).then(pl.first())
    lines, broken = record.str.count_matches("\n"), ~record.str.contains(rf"\A{sound}\z")
    return cells.select(mended.otherwise(masked).str.join()).item().encode(), records.select(
        flaw=pl.when(broken).then(pl.lit("a quote is out of place")),
        line=(lines.cum_sum() - lines).cast(pl.Int64),
    )


def _text(data: bytes) -> pl.Series:
    return pl.Series([data]).cast(pl.String)


def _respelt(data: bytes, respellings: tuple[tuple[str, str], ...]) -> bytes:
    for pattern, replacement in respellings:
        data = _text(data).str.replace_all(pattern, replacement).cast(pl.Binary).item()
    return data
