"""Reads a text file, compressed or not, as blocks of whole lines."""

import bz2
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tidewalk.errors import InputError, LimitError

BLOCK_CHARACTERS = 8_000_000
MAX_LINE_CHARACTERS = 1_000_000
UNPACKERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Block(NamedTuple):
    """Lines in UTF-8. Each has a line feed before it, and the last one after it too.

    The leading line feed keeps polars from taking text such as "x^" for a zlib header.
    """

    data: bytes
    first_line: int
    done: float  # the share of the file that has been read


def open_bytes(path: Path, packed: io.BufferedReader) -> Any:
    unpack = UNPACKERS.get(path.suffix.lower())
    return unpack(packed) if unpack else packed


def blocks(path: Path, encoding: str | None, size: int | None = None) -> Iterator[Block]:
    """Yield a file's text in blocks. Bytes that are not in the encoding become U+FFFD."""
    try:
        with path.open("rb") as packed, open_bytes(path, packed) as file:
            encoding = encoding or json.detect_encoding(file.peek(4))
            lines, first_line = io.TextIOWrapper(file, encoding, "replace"), 1
            while text := lines.read(size or BLOCK_CHARACTERS):
                text = text.removeprefix("\ufeff")  # left in by an explicit utf-8
                data = b"".join((b"\n", text.encode(), _rest(lines, text).encode()))
                data += b"" if data.endswith(b"\n") else b"\n"
                yield Block(data, first_line, packed.tell() / path.stat().st_size)
                first_line += data.count(b"\n") - 1
    except (EOFError, OSError, UnicodeError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot be read: {error}") from error


def _rest(lines: io.TextIOWrapper, text: str) -> str:
    """Read on to the end of the last line in `text`, or of a quoted cell that is open there."""
    rest = lines.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise LimitError(f"has a line of over {MAX_LINE_CHARACTERS:,} characters")
    if '"' in text + rest and (text.count('"') + rest.count('"')) % 2:
        for line in islice(lines, 1000):
            rest += line
            if line.count('"') % 2:
                break
    return rest


def first_lines(path: Path, encoding: str | None) -> list[str]:
    """Return enough of a file's first lines to tell its layout."""
    block = next(blocks(path, encoding, 100_000), None)
    if block is None or block.data.isspace():
        raise InputError("is empty")
    return block.data[1:-1].decode().split("\n")[:1000]
