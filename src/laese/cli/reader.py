"""From a source to batches of numbers, with every row accounted for."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from laese.cli.fields import Field, FieldMaker
from laese.cli.output import progress
from laese.cli.sources import Origin, Part, Source, read_ahead
from laese.errors import RowError
from laese.numerics.arrays import Array, Indices, Mask

T = TypeVar("T")

_MOST_NOTES = 8
BATCH_VALUES = 1 << 21  # a summary has a cost for each batch, and memory holds about three


@dataclass(frozen=True)
class Batch:
    """Rows of one file: an array for each field, and the line of each row."""

    values: dict[str, Array]
    lines: Indices
    origin: Origin

    def only(self, rows: Mask) -> "Batch":
        return Batch(
            {key: v[rows] for key, v in self.values.items()}, self.lines[rows], self.origin
        )


Gaps = list[tuple[Field, Mask]]  # the rows at which each field is missing


@dataclass
class Reader:
    """Reads fields from a source, keeping the rows that pass each test in `where`.

    `where` maps the reason for setting a row aside to a field that is 0 for such rows.
    """

    source: Source
    drop_missing: bool = False
    where: dict[str, Field] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    remedies: dict[str, str] = field(default_factory=dict)  # better ones, by a RowError's problem
    rows: int = 0
    set_aside: Counter[str] = field(default_factory=Counter)

    @property
    def make(self) -> FieldMaker:
        return FieldMaker(self.source)

    def apply(self, fields: Mapping[str, Field], work: Callable[[Batch], T]) -> Iterator[T]:
        """Yield `work(batch)` through the source. A `RowError` from it comes out naming a line.

        After a fault the reading goes on, so that its count is that of the whole source.
        """
        faults: list[tuple[RowError, str]] = []
        for batch in read_ahead(_merged(self._batches(fields))):
            try:
                result = work(batch)
            except RowError as error:
                faults.append((error, batch.origin.place(batch.lines[error.row])))
            else:
                if not faults:
                    yield result
        if faults:
            first, place = faults[0]
            count = sum(error.count for error, _ in faults if error.problem == first.problem)
            remedy = self.remedies.get(first.problem, first.remedy)
            whole = RowError(count, self.used, first.row, first.problem, first.detail, remedy)
            raise ValueError(whole.located(place))
        if not self.used:
            raise ValueError(f"No rows are left. {' '.join(self.account()[:2])}")

    @property
    def used(self) -> int:
        return self.rows - self.set_aside.total()

    def account(self) -> list[str]:
        """What was read, in sentences."""
        source = self.source
        files = f" ({len(source.files)} files)" if len(source.files) > 1 else ""
        lines = [
            f"Read {_rows(self.rows)} of {len(source.names)} columns from {source.label}{files}."
        ]
        if reasons := [f"{_rows(n)} {reason}" for reason, n in self.set_aside.items() if n]:
            lines.append(f"Set aside {' and '.join(reasons)}; {self.used:,} are used.")
        if source.blank_rows:
            lines.append(f"Skipped {_rows(source.blank_rows, 'blank ')}.")
        more = len(source.notes) - _MOST_NOTES
        lines += source.notes[:_MOST_NOTES] + [f"There are {more} more such notes."] * (more > 0)
        return lines + self.notes

    def record(self) -> dict[str, Any]:
        """What was read, for JSON."""
        return {
            "source": self.source.label,
            "columns": self.source.names,
            "rows": self.rows,
            "used": self.used,
            "set_aside": dict(+self.set_aside),
            "notes": self.account(),
        }

    def _batches(self, fields: Mapping[str, Field]) -> Iterator[Batch]:
        every = [*fields.values(), *self.where.values()]
        used = [name for one in every for name in one.columns]
        as_text = [name for one in every if one.as_text for name in one.columns]
        missing, first_missing = 0, ""
        with progress("Reading") as show:
            for part in self.source.parts(used, as_text):
                self.rows += len(part.chunk.lines)
                with self.source.blaming(part.origin.file):
                    part, undecided = self._select(part)
                    values = {key: one.read(part) for key, one in fields.items()}
                batch = Batch(values, part.chunk.lines, part.origin)
                gaps = [(one, np.isnan(values[key])) for key, one in fields.items()] + undecided
                if any(gap.any() for _, gap in gaps):
                    absent = np.logical_or.reduce([gap for _, gap in gaps])
                    first_missing = first_missing or _first_gap(batch, gaps, int(absent.argmax()))
                    missing += int(absent.sum())
                    batch = batch.only(~absent)
                if len(batch.lines) and (self.drop_missing or not missing):
                    yield batch
                show(part.progress)
        if missing and not self.drop_missing:
            verb = "lacks" if missing == 1 else "lack"
            raise ValueError(f"{missing:,} of {_rows(self.used)} {verb} a value; {first_missing}")
        self.set_aside["with a missing value"] += missing

    def _select(self, part: Part) -> tuple[Part, Gaps]:
        """The rows that no test rules out, and for each test those that it cannot judge."""
        undecided: Gaps = []
        for reason, test in self.where.items():
            outcome = test.read(part)
            kept = outcome != 0
            self.set_aside[reason] += len(kept) - int(kept.sum())
            undecided = [(one, gap[kept]) for one, gap in [*undecided, (test, np.isnan(outcome))]]
            part = part.only(kept)
        return part, undecided


def _first_gap(batch: Batch, gaps: Gaps, row: int) -> str:
    one = next(one for one, gap in gaps if gap[row])
    place = batch.origin.place(batch.lines[row])
    return f"the first is {place} ({one.text}). Fill them in, or give --drop-missing.{one.hint}"


def _merged(batches: Iterator[Batch]) -> Iterator[Batch]:
    """The batches of each file joined into larger ones, as a summary has a cost of its own."""
    held: list[Batch] = []

    def release() -> Batch:
        values = {key: np.concatenate([one.values[key] for one in held]) for key in held[0].values}
        batch = Batch(values, np.concatenate([one.lines for one in held]), held[0].origin)
        held.clear()
        return batch

    for batch in batches:
        size = sum(len(one.lines) for one in held) * len(batch.values)
        if held and (size >= BATCH_VALUES or batch.origin != held[0].origin):
            yield release()
        held.append(batch)
    if held:
        yield release()


def _rows(count: int, sort: str = "") -> str:
    return f"{count:,} {sort}row{'s' * (count != 1)}"
