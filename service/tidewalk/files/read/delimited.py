"""Reads CSV, TSV and lists separated by spaces."""

import csv
from collections.abc import Iterator

import polars as pl

from tidewalk.files.read import text
from tidewalk.files.read.columns import Columns
from tidewalk.files.read.formats import NO_FLAW, Source, numbered
from tidewalk.files.read.layout import COMMENT, REMARK, SPACES, WORD, find_layout, numeric_columns


class Delimited(Source):
    def choose(self, columns: Columns) -> None:
        lines = text.first_lines(self.path, self.encoding)
        self._layout = layout = find_layout(lines, columns)
        self.numeric = numeric_columns(lines, layout)
        self.separator = layout.separator
        self.taken = {field: layout.names[index] for field, index in layout.chosen.items()}
        self.day_first = "Type of mobile" in layout.names  # the Danish Maritime Authority's AIS
        # The first two cells show a comment, and one past the last a row that has slipped.
        self._indices = sorted({0, 1, len(layout.names), *layout.chosen.values()})

    def blocks(self) -> Iterator[tuple[pl.DataFrame, float]]:
        layout = self._layout
        cells = {field: pl.col(str(index)) for field, index in layout.chosen.items()}
        comment = pl.col("0").str.contains(COMMENT)
        if layout.has_header and self.separator != SPACES:
            comment &= pl.col("1").is_null()  # here, #12 can be an id
        skipped = comment | (pl.col("line") < layout.first_line)
        repeat = pl.all_horizontal(cells[field] == name for field, name in self.taken.items())
        width = len(layout.names)
        flaw = (
            pl.when(pl.col(str(width)).str.strip_chars() != "")
            .then(pl.lit(f"more than {width} cells, so a separator is out of place"))
            .when(pl.col("0").str.starts_with("# "))
            .then(pl.lit("starts like a comment"))
            .when(repeat)
            .then(pl.lit("repeats the header"))
            .otherwise("flaw")
        )
        for block in text.blocks(self.path, self.encoding):
            rows = self._split(block).remove(skipped)
            yield rows.select("line", flaw=flaw, **cells), block.done

    def _split(self, block: text.Block) -> pl.DataFrame:
        if self.separator == SPACES:
            return self._split_words(block)
        if b'"' in block.data and not self._plainly_quoted(block):
            return self._split_loosely(block)
        rows = pl.read_csv(
            block.data,
            has_header=False,
            separator=self.separator,
            schema={str(index): pl.String for index in range(self._indices[-1] + 1)},
            columns=self._indices,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        return numbered(rows, block).with_columns(NO_FLAW)

    def _split_words(self, block: text.Block) -> pl.DataFrame:
        words = pl.col("text").str.replace(REMARK, "").str.extract_all(WORD)
        rows = pl.read_lines(block.data, name="text").select(words)
        rows = rows.select(
            pl.col("text").list.get(index, null_on_oob=True).str.strip_chars('"').alias(str(index))
            for index in self._indices
        )
        return numbered(rows, block).with_columns(NO_FLAW)

    def _plainly_quoted(self, block: text.Block) -> bool:
        """Whether quotes only ever enclose a whole cell within one line, as polars needs."""
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{self.separator}]*)'
        pattern = rf"\A(?:{cell}[\n{self.separator}])*\z"
        return bool(pl.Series([block.data]).cast(pl.String).str.contains(pattern).item())

    def _split_loosely(self, block: text.Block) -> pl.DataFrame:
        """Split a block that has cells of several lines, or stray quotes.

        A quote that is left open spoils only its own line.
        """
        lines = [f"{line}\n" for line in block.data[1:-1].decode().split("\n")]
        rows: list[tuple[int | str | None, ...]] = []
        start = 0
        while start < len(lines):
            resumed = start
            rest = map(lines.__getitem__, range(resumed, len(lines)))
            records = csv.reader(rest, delimiter=self.separator, skipinitialspace=True, strict=True)
            try:
                for record in records:
                    cells = (record[i] if i < len(record) else None for i in self._indices)
                    rows.append((block.first_line + start, None, *cells))
                    start = resumed + records.line_num
            except csv.Error:
                nothing = [None] * (len(self._indices) - 1)
                flaw = "a quote is out of place"
                rows.append((block.first_line + start, flaw, lines[start], *nothing))
                start += 1
        names = ["flaw", *map(str, self._indices)]
        return pl.DataFrame(
            rows, {"line": pl.Int64, **dict.fromkeys(names, pl.String)}, orient="row"
        )
