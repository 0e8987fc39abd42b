"""Give the log-density of a file's rows under a saved model.

The columns are those that the model was fitted to. A truncated model scores each value under
the law before truncation.

examples:
  laese score flaws.json new_flaws.csv
  laese score flaws.json other.xlsx --columns "Depth,Length" -o scores.csv
"""

from __future__ import annotations

import argparse
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

import laese
from laese.cli import options
from laese.cli.expressions import split_list
from laese.cli.output import as_cell, destination, show, show_json, write_csv
from laese.fitting.samples import check_counts
from laese.numerics.arrays import Array
from laese.truncation.axis import Axis

if TYPE_CHECKING:
    from laese.cli.fields import Field
    from laese.cli.reader import Batch, Reader


@dataclass
class _Totals:
    """The sum of the finite log-densities, over `inside` rows, and the rows that have none."""

    total: float = 0.0
    inside: int = 0
    outside: int = 0
    first_outside: str = ""

    def add(self, batch: Batch, scores: Array, counts: Array) -> None:
        finite = np.isfinite(scores)
        self.total += float(scores[finite] @ counts[finite])
        self.inside += int(counts[finite].sum())
        self.outside += int(counts[~finite].sum())
        if self.outside and not self.first_outside:
            self.first_outside = batch.origin.place(batch.lines[~finite & (counts > 0)][0])

    def record(self) -> dict[str, Any]:
        mean = self.total / self.inside if self.inside else None
        return {
            "mean_log_density": None if self.outside else mean,
            "mean_log_density_inside": mean,
            "rows_inside": self.inside,
            "rows_outside": self.outside,
        }

    def sentences(self) -> list[str]:
        mean = f"{self.total / self.inside:.6g} over {self.inside:,} rows" if self.inside else ""
        if not self.outside:
            return [f"Mean log-density: {mean or 'none, as no row is counted'}."]
        return [
            f"The model gives no density to {self.outside:,} of {self.inside + self.outside:,} "
            f"rows, which are out of order or beyond its range; the first is {self.first_outside}.",
            *[f"Mean log-density of the others: {mean}."] * bool(mean),
        ]


def add_command(commands: Any) -> None:
    parser = options.add_parser(commands, "score", run, __doc__)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file saved by `fit -o` or `truncated -o`")
    add("--columns", "--value", metavar="A,B,...", help="if they are named otherwise in this file")
    add("--counts", metavar="COLUMN", help="how often each row was seen")
    add("-o", "--output", metavar="CSV", help="write each row's log-density; - for standard output")
    add("--json", action="store_true", help="print the summary as JSON")
    options.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from laese.truncation.law import LatentLaw

    model = laese.load(args.model)
    names = [model.name] if isinstance(model, LatentLaw) else list(model.names)
    axis = model.sample.axis if isinstance(model, LatentLaw) else None
    texts = split_list(args.columns) if args.columns else names
    if len(texts) != len(names):
        raise ValueError(f"Give --columns one item for each of the model's: {', '.join(names)}.")
    totals = _Totals()
    with ExitStack() as cleanup:
        reader = options.open_reader(args, [*texts, args.counts], cleanup)
        options.check_outputs({args.output} - {"-"}, [args.model, *reader.source.files])
        fields = {
            name: _column(reader, text, axis) for name, text in zip(names, texts, strict=True)
        }
        counts = {"": reader.make.number(args.counts)} if args.counts else {}

        def score(batch: Batch) -> tuple[Batch, Array, Array]:
            columns = [batch.values[name] for name in names]
            points = columns[0] if axis else np.array(columns).T
            n = len(batch.lines)
            weights = check_counts(batch.values[""], n) if counts else np.ones(n)
            return batch, model.logpdf(points), weights

        file = cleanup.enter_context(destination(args.output)) if args.output else None
        for number, (batch, scores, weights) in enumerate(reader.apply(fields | counts, score)):
            totals.add(batch, scores, weights)
            if file:
                write_csv(file, _rows(batch, names, scores), header=not number)

    stream = sys.stderr if args.output == "-" else sys.stdout
    if args.json:
        show_json(totals.record() | {"read": reader.record()}, file=stream)
    else:
        show([*reader.account(), *totals.sentences(), *options.written([args.output])], file=stream)


def _column(reader: Reader, text: str, axis: Axis | None) -> Field:
    """The field that stands for one of the model's columns, in the model's unit."""
    try:
        field = reader.make.number(text)
    except ValueError as error:
        raise ValueError(f"{error} Say which stand for the model's with --columns.") from None
    wants_dates = axis is not None and axis.kind == "dates"
    if (field.kind == "date") != wants_dates:
        wanted = "dates" if wants_dates else "numbers: subtract the date that it counts from"
        raise ValueError(f"Cannot score {text!r}, as the model takes {wanted}.")
    if axis and field.kind in ("date", "days"):
        return replace(field, read=lambda part: field.read(part) * axis.per_day)
    return field


def _rows(batch: Batch, names: list[str], scores: Array) -> list[tuple[str, Any]]:
    file = [("file", [as_cell(batch.origin.file)] * len(scores))] if batch.origin.file else []
    values = [(name, batch.values[name]) for name in names]
    return [*file, (batch.origin.row_word, batch.lines), *values, ("log_density", scores)]
