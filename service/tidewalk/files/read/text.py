"""Reads a text file, compressed or not, as blocks of whole lines."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from backports import zstd

from tidewalk.errors import InputError, LimitError
from tidewalk.files.locations import Location, reaching

BLOCK_CHARACTERS = 8_000_000
HEAD_CHARACTERS = 100_000
MAX_LINE_CHARACTERS = 1_000_000
QUOTED_LINES = 1000  # the most that a quoted cell is sure to be followed over
UNPACKERS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
_READ_AHEAD = 2**21  # bytes, behind a URL


class Block(NamedTuple):
    """Lines in UTF-8. Each has a line feed before it, and the last one after it too.

    The leading line feed keeps polars from taking text such as "x^" for a zlib header.
    """

    data: bytes
    first_line: int
    done: float  # the share of the file that has been read


class File(NamedTuple):
    path: Location
    name: Location  # what the user calls it, which differs for a member of an archive
    encoding: str
    size: int  # in bytes
    member: str = ""  # if it has yet to be unpacked from the archive at `path`
    label: str = ""  # tells it from the files that are read with it
    # The bytes to read, or the rows of Parquet. Their first line is numbered as if each byte before
    # it were a line, so that the lines of all the parts are in order.
    part: range | None = None

    @property
    def plain_name(self) -> Location:
        """The name without the ending of its compression."""
        return self.name.with_suffix("") if self.name.suffix.lower() in UNPACKERS else self.name

    def written_to(self, path: Path, encoding: str = "utf-8") -> "File":
        """The same file under its name, now that a copy or a conversion of it is at this path."""
        return File(path, self.name, encoding, path.stat().st_size, label=self.label)

    def open_bytes(self) -> IO[bytes]:
        if isinstance(self.path, Path):
            packed: IO[bytes] = self.path.open("rb")
            return io.BufferedReader(_Guarded(packed, self)) if self.part else packed
        with reaching(self.path):
            packed = self.path.fs.open(self.path.path, "rb", block_size=_READ_AHEAD)
        return io.BufferedReader(_Guarded(packed, self))

    @contextmanager
    def open(self) -> Iterator[tuple[io.TextIOWrapper, IO[bytes]]]:
        """Yield the text, and the file on disk that it comes from."""
        unpacker = UNPACKERS.get(self.path.suffix.lower())
        try:
            with self.open_bytes() as packed:
                unpacked: Any = unpacker.open(packed) if unpacker else packed
                yield io.TextIOWrapper(unpacked, self.encoding), packed
        except UnicodeError as error:
            raise InputError(
                f"is not text in {self.encoding}; give its encoding, as in --encoding cp1252, "
                "or --encoding utf-16 for a spreadsheet's Unicode text"
            ) from error
        except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
            raise InputError(f"cannot be read: {error}") from error

    def head(self) -> str:
        """Return enough of the first lines to tell the layout."""
        with self.open() as (lines, _):
            text = lines.read(HEAD_CHARACTERS) + lines.readline(MAX_LINE_CHARACTERS)
        if not (text := text.removeprefix("\ufeff")).strip():
            raise InputError("is empty")
        return text

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        with self.open() as (lines, packed):
            first_line = self.part.start + 1 if self.part else 1
            while text := lines.read(size or BLOCK_CHARACTERS):
                text = text.removeprefix("\ufeff")
                data = b"".join((b"\n", text.encode(), _rest(lines, text).encode()))
                data += b"" if data.endswith(b"\n") else b"\n"
                yield Block(data, first_line, packed.tell() / max(self.size, 1))
                first_line += data.count(b"\n") - 1

    def border(self, since: int, until: int) -> int | None:
        """The start of a line between two offsets that is sure to begin a row, if one is found.

        That is one after more lines with paired quotes than a quoted cell may have.
        """
        if '\n"'.encode(self.encoding) != b'\n"':
            return None
        with self.open_bytes() as packed:
            packed.seek(since)
            offset, paired = since, -1  # the first line is not whole
            for _ in range(min(100 * QUOTED_LINES, until - since)):
                line = packed.readline(until - offset)
                offset += len(line)
                paired = 0 if line.count(b'"') % 2 else paired + 1
                if paired >= QUOTED_LINES and line.strip() and offset < until:
                    return offset
        return None


class _Guarded(io.RawIOBase):
    """Keeps to a file's part, and names the file in whatever error its store raises."""

    def __init__(self, packed: IO[bytes], file: File) -> None:
        self._packed, self._file = packed, file
        if file.part:
            packed.seek(file.part.start)

    def readinto(self, buffer: Any) -> int:
        part = self._file.part
        size = min(len(buffer), part.stop - self.tell()) if part else len(buffer)
        with reaching(self._file.path):
            data = self._packed.read(size)
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._packed.seek(offset, whence)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._packed.close()
        super().close()


def _rest(lines: io.TextIOWrapper, text: str) -> str:
    """Read on to the end of the last line in `text`, or of a quoted cell that is open there."""
    rest = lines.readline(MAX_LINE_CHARACTERS)
    if len(rest) == MAX_LINE_CHARACTERS:
        raise LimitError(f"has a line of over {MAX_LINE_CHARACTERS:,} characters")
    if ('"' in text or '"' in rest) and (text.count('"') + rest.count('"')) % 2:
        for line in islice(lines, QUOTED_LINES):
            rest += line
            if line.count('"') % 2:
                break
    return rest
