"""CSV and its kin as a table: a lenient tokeniser for the head, and a fast one for regular rows."""

import csv
import gzip
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import polars as pl

from laese.cli.layout import SEARCHED_ROWS, Row, is_one_column, is_remark
from laese.cli.tables import Chunk, Format, Marks, Table, chunk_of, layout_of

MAX_LINE_BYTES = 1 << 22
HEAD_BYTES = 1 << 16
BLOCK_BYTES, BLOCK_ROWS = 1 << 23, 1 << 18  # at most, as far as the head shows the rows' length
_LEAST_HEAD_LINES = 30
_HIGH_BYTES = bytes(range(128, 256))


def open_delimited(path: Path, form: Format) -> Table:
    with ExitStack() as cleanup:
        # The sample must not end in half a character.
        sample = _opened(path, cleanup)[1].read(1 << 20).rstrip(_HIGH_BYTES)
        encoding = form.encoding or _encoding(sample)
        is_ready = encoding == "utf_8" and not re.search(b"\r[^\n]", sample)
        decode_from = None if is_ready else encoding
        text = _Text(path, decode_from, cleanup)
        lines = text.head(form.header_line or 0)
        separator = form.separator or _separator(lines[max(form.header_line or 0, 1) - 1 :])
        rows = text.split(lines, separator)
        layout = layout_of(rows, form)
        head, head_lines = chunk_of(rows, layout, text.progress()), text.line - 1
        size = min(BLOCK_BYTES, BLOCK_ROWS * sum(map(len, lines)) // len(lines))
    if encoding == "cp1252" and not form.encoding:
        layout.notes.append("The text was read as Windows-1252; --encoding names another.")

    def rest(_: Collection[int], marks: Marks) -> Iterator[Chunk]:
        with ExitStack() as cleanup:
            text = _Text(path, decode_from, cleanup)
            text.skip(head_lines)
            while block := text.block(size):
                cells = _split_regular(block, separator, len(layout.names), marks)
                if cells is None:
                    rows = text.split(list(map(_decoded, io.BytesIO(block))), separator)
                    yield chunk_of(rows, layout, text.progress())
                else:
                    text.line += cells.height
                    lines = np.arange(text.line - cells.height, text.line)
                    yield Chunk(cells, lines, text.progress())

    return Table(layout, head, rest, separator)


class _Text:
    """A file as UTF-8 with line feeds, which it is already if `encoding` is None.

    `line` is the number of the next line to be split into cells.
    """

    def __init__(self, path: Path, encoding: str | None, cleanup: ExitStack) -> None:
        self._raw, self._file = _opened(path, cleanup)
        self._size, self.line = path.stat().st_size, 1
        if encoding:
            wrapper = io.TextIOWrapper(self._file, encoding, errors="backslashreplace")
            self._file = cleanup.enter_context(wrapper)

    def progress(self) -> float:
        return float(self._raw.tell() / self._size)

    def head(self, header_line: int) -> list[str]:
        lines, size = [_decoded(self._line()).removeprefix("\N{BYTE ORDER MARK}")], 0
        while lines[-1] and (size < HEAD_BYTES or len(lines) < header_line + _LEAST_HEAD_LINES):
            lines.append(_decoded(self._line()))
            size += len(lines[-1])
        return [line for line in lines if line]

    def skip(self, lines: int) -> None:
        for _ in range(lines):
            self._line()
        self.line += lines

    def block(self, size: int) -> bytes:
        return _utf8(self._file.read(size)) + self._line()

    def split(self, lines: Sequence[str], separator: str) -> list[Row]:
        """Rows of any length. It reads on if a quoted cell runs past the last of `lines`."""
        more = itertools.chain(lines, map(_decoded, iter(self._line, b"")))
        reader = csv.reader(more, delimiter=separator, skipinitialspace=True, strict=True)
        rows, first = [], self.line
        try:
            while reader.line_num < len(lines):
                rows.append((self.line, [cell.strip() for cell in next(reader)]))
                self.line = first + reader.line_num
        except csv.Error as error:
            cause = str(error).partition(" - ")[0]
            raise ValueError(
                f"Cannot read line {self.line} ({cause}). Check its quote marks."
            ) from None
        return rows

    def _line(self) -> bytes:
        line = _utf8(self._file.readline(MAX_LINE_BYTES))
        if len(line) >= MAX_LINE_BYTES:
            raise ValueError(f"A line is over {MAX_LINE_BYTES >> 20} MB long. Is this a table?")
        return line


def _opened(path: Path, cleanup: ExitStack) -> tuple[io.BufferedReader, Any]:
    """A file as it lies on disk, and its bytes, unzipped if need be."""
    raw = cleanup.enter_context(path.open("rb"))
    return raw, cleanup.enter_context(gzip.open(raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


def _utf8(part: bytes | str) -> bytes:
    return part if isinstance(part, bytes) else part.encode()


def _decoded(line: bytes) -> str:
    return line.decode(errors="backslashreplace")


def _encoding(sample: bytes) -> str:
    # Left to choose among all code pages, detectors take a short German header for Chinese.
    among = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=among, threshold=10)
    found = min((match.encoding for match in matches), key=among.index, default=None)
    if not found or (b"\0" in sample[:4] and found != "utf_16"):
        raise ValueError("This is not UTF-8, marked UTF-16 or Windows-1252 text. Give --encoding.")
    return found


def _separator(head: Sequence[str]) -> str:
    searched = itertools.islice((line for line in head if not is_remark([line])), SEARCHED_ROWS)
    lines = [re.sub(" +", " ", line).strip(" \r\n") for line in searched]
    if is_one_column(lines):
        return "|"
    data = [line for line in lines if re.search(r"\d", line)]
    middle = data[len(data) // 3 : len(data) - len(data) // 4]  # clear of title and footer
    del middle[max(2, 4000 // max(map(len, middle), default=1)) :]  # its cost grows fast
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ",", "|", " "]  # a comma beside the first two is a decimal mark
    with suppress(csv.Error):  # a single column has no separator
        return sniffer.sniff("\n".join(middle), "".join(sniffer.preferred)).delimiter
    return ","


def _split_regular(block: bytes, separator: str, width: int, marks: Marks) -> pl.DataFrame | None:
    """What `_Text.split` gives, far faster, or None unless each line is one regular row."""
    if any(sign in block and b"\n" + sign in b"\n" + block for sign in (b"#", b"`")):
        return None
    # Polars takes a point for a decimal mark even beside decimal commas.
    absent = {mark for mark in ".," if mark == separator or mark.encode() not in block}
    mark = "," if absent == {"."} else "."
    numbers = [i for i, own in marks.items() if own == mark or len(absent) == 2]
    for typed in (numbers, []):
        schema = {str(i): pl.Float64 if i in typed else pl.String for i in range(width)}
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(
                block,
                has_header=False,
                separator=separator,
                schema=schema,
                decimal_comma=mark == ",",
            )
            is_aligned = separator == " " and any(column.has_nulls() for column in cells)
            has_odd_quotes = b'"' in block and (
                b' "' in block or cells.height != block.count(b"\n", 0, -1) + 1
            )
            return None if is_aligned or has_odd_quotes else cells
    return None
