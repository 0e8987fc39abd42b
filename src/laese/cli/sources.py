"""The user's files, folders or standard input as one stream of chunks, each with its origin."""

import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import polars as pl

from laese.cli.binary import open_parquet, open_workbook
from laese.cli.columns import Column
from laese.cli.delimited import open_delimited
from laese.cli.expressions import find_column, no_such_column
from laese.cli.layout import footer_length
from laese.cli.spellings import is_value
from laese.cli.tables import Chunk, Format, Table
from laese.numerics.arrays import Mask

T = TypeVar("T")

SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".ods"}
_FOOTER_ROWS = 10


@dataclass(frozen=True)
class Origin:
    """A file's name, empty if it is the only one, and whether it has "line"s or "row"s."""

    file: str
    row_word: str

    def place(self, line: int) -> str:
        return f"{self.row_word} {line}" + (f" of {self.file}" if self.file else "")


@dataclass(frozen=True)
class Part:
    """A chunk of one file, and the columns to read it with, by the names of the first file."""

    chunk: Chunk
    columns: dict[str, Column]
    origin: Origin
    progress: float

    def only(self, rows: Mask) -> "Part":
        return replace(self, chunk=self.chunk.only(rows))


class Source:
    """Files with the same columns. `-` is standard input, and a folder is the tables within it."""

    def __init__(self, paths: Sequence[str], form: Format, cleanup: ExitStack) -> None:
        self.label = ", ".join("standard input" if path == "-" else path for path in paths[:3])
        self.label += ", ..." if len(paths) > 3 else ""
        self.form = form
        self.files = [file for path in paths for file in _files(path, cleanup)]
        self.notes: list[str] = []
        self.blank_rows = 0
        with self.blaming(self.files[0]):
            self.table = open_table(self.files[0], form)
        self.names = self.table.names
        self.columns = [Column(self.table, i, form) for i in range(len(self.names))]

    def column(self, name: str) -> Column:
        """A column of the first file."""
        return self.columns[self.names.index(name)]

    def parts(self, used: Collection[str], as_text: Collection[str]) -> Iterator[Part]:
        """Every row, once. The columns `as_text`, among those `used`, keep their spelling."""
        for number, file in enumerate(self.files):
            with self.blaming(file):
                table = open_table(file, self.form) if number else self.table
                columns = {
                    name: self._match(table, name) if number else self.column(name) for name in used
                }
                name = str(file) if len(self.files) > 1 else ""
                self.notes += [f"{name}: {note}" if name else note for note in table.layout.notes]
                plain = [c for n, c in columns.items() if n not in as_text and c.is_plain]
                marks = {column.index: column.mark for column in plain}
                rest = table.rest({column.index for column in columns.values()}, marks)
                if table.separator:  # text leaves cores idle between its blocks
                    rest = read_ahead(rest)
                following: Chunk | None = table.head
                while chunk := following:
                    following = next(rest, None)
                    if table.is_typed_in:
                        chunk = self._without_blanks(chunk)
                        chunk = chunk if following else self._without_footer(chunk, table)
                    progress = (number + chunk.progress) / len(self.files)
                    yield Part(chunk, columns, Origin(name, table.row_word), progress)

    @contextmanager
    def blaming(self, file: Path | str) -> Iterator[None]:
        """Report a damaged file in plain words, and say which if there are several."""
        which = f"{file}: " if len(self.files) > 1 else ""
        try:
            yield
        except (pl.exceptions.PolarsError, EOFError, zlib.error) as error:
            cause = str(error).partition("\n")[0]
            raise ValueError(f"{which}The file is damaged ({cause}). Save it again.") from None
        except ValueError as error:
            raise ValueError(f"{which}{error}") from None

    def _match(self, table: Table, name: str) -> Column:
        if (found := find_column(name, table.names)) is None:
            raise no_such_column(name, table.names)
        return Column(table, table.names.index(found), self.form)

    def _without_blanks(self, chunk: Chunk) -> Chunk:
        if any(cells.dtype != pl.String and not cells.has_nulls() for cells in chunk.cells):
            return chunk
        is_filled = (
            pl.col(name).str.contains(r"\S") if dtype == pl.String else pl.col(name).is_not_null()
            for name, dtype in chunk.cells.schema.items()
        )
        kept = chunk.cells.select(pl.any_horizontal(is_filled).fill_null(False)).to_series()
        self.blank_rows += len(kept) - int(kept.sum())
        return chunk.only(kept.to_numpy())

    def _without_footer(self, chunk: Chunk, table: Table) -> Chunk:
        tail = chunk.cells.tail(_FOOTER_ROWS).cast(pl.String).fill_null("").rows()
        rows = [[cell.strip() for cell in row] for row in tail]
        # "Total" may be a kind of hip replacement, but then it has come before.
        words = {cell for row in rows for cell in row if not is_value(cell)}
        texts = chunk.cells.select(pl.col(pl.String))
        labels = {word for word in words for cells in texts if (cells == word).sum() > 1}
        end = len(chunk.lines) - footer_length(rows, labels)
        if end < len(chunk.lines):
            self.notes.append(
                f"The footer, from {table.row_word} {chunk.lines[end]} on, was skipped."
            )
        return replace(chunk, cells=chunk.cells[:end], lines=chunk.lines[:end])


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Each item, while a thread makes the next."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while item := coming.result():
            coming = pool.submit(next, items, None)
            yield item


def open_table(path: Path, form: Format) -> Table:
    """Open a file by what it holds, whatever its name."""
    with path.open("rb") as file:
        magic = file.read(4)
    if not magic:
        raise ValueError("The file is empty. Save the table again.")
    if magic == b"PAR1":
        return open_parquet(path)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return open_workbook(path, form)
    return open_delimited(path, form)


def _files(name: str, cleanup: ExitStack) -> list[Path]:
    path = Path(name)
    if name != "-" and path.is_dir():
        found = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in SUFFIXES and file.is_file()
            if not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        ]
        if not found:
            raise ValueError(f"The folder {name} holds no CSV, Excel or Parquet file.")
        return found
    if name != "-" and path.is_file():
        return [path]
    # A pipe can be read only once, and what a cell means may be settled by a later one.
    copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "input"
    with copy.open("wb") as target:
        pipe = sys.stdin.buffer if name == "-" else cleanup.enter_context(path.open("rb"))
        shutil.copyfileobj(pipe, target)
    return [copy]
