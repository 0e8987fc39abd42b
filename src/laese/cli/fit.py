"""Fit the joint law of ordered columns.

Each row must hold its columns in order, least first. A column may be a sum or difference of
columns, numbers and dates, such as "8 - infect" or "reported - onset".

examples:
  laese fit flaws.csv -o flaws.json
  laese fit weather.xlsx --columns low,high --where "city = Chicago" --report chicago.html
  laese fit aids.csv --columns "induct,8 - infect" --bounds 0,8 --method fixed --degree 4
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

import laese
from laese.cli import options
from laese.cli.expressions import Expression, split_list
from laese.cli.output import show, show_json
from laese.fitting.columns import too_wide
from laese.fitting.samples import Sample, read_chunk
from laese.laws.arguments import MAX_COLUMNS
from laese.numerics.arrays import Array

if TYPE_CHECKING:
    from laese.cli.fields import Field
    from laese.cli.reader import Batch, Reader

MAX_HELD_VALUES = 100_000_000


def add_command(commands: Any) -> None:
    parser = options.add_parser(commands, "fit", run, __doc__)
    add = parser.add_argument
    add("--columns", metavar="A,B,...", help=f"up to {MAX_COLUMNS}, least first (default: all)")
    options.add_fitting(parser)
    add = parser.add_argument_group("the estimator").add_argument
    add(
        "--method",
        type=str.lower,
        choices=["smooth", "aggregate", "fixed"],
        help="smooth (the default) has nothing to tune; the others need --bounds",
    )
    add(
        "--degree",
        type=_degrees,
        metavar="M",
        help="fixed: one, or one a column (4); aggregate: the candidates (1,2,3,4), or theory",
    )
    add("--product-form", action="store_true", help="smooth: never link neighbouring columns")
    add("--seed", type=options.whole_number, default=0, help="aggregate: how rows are split (0)")
    options.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    method = _method(args)
    with ExitStack() as cleanup:
        reader = options.open_reader(args, [args.columns, args.counts], cleanup)
        options.check_outputs([args.output, args.report], reader.source.files)
        counts = reader.make.number(args.counts) if args.counts else None
        columns = (
            _listed_columns(reader, args.columns) if args.columns else _all_columns(reader, counts)
        )
        columns, bounds = _from_an_origin(reader, columns, args.bounds)
        _note_units(reader, columns)
        if isinstance(method, laese.Smooth):
            weights = None
            data: Any = _summarize(reader, columns, counts, bounds)
            model = laese.fit(data, resolution=args.resolution, method=method)
        else:
            data, weights = _gather(reader, columns, counts, bounds)
            model = laese.fit(
                data, bounds=bounds, counts=weights, resolution=args.resolution, method=method
            )

    if args.output:
        model.save(args.output)
    if args.report:
        model.report(
            args.report,
            data=data,
            counts=weights,
            command=args.command_line,
            notes=reader.account(),
        )
    if args.json:
        show_json(model.summary() | {"read": reader.record()})
    else:
        show([*reader.account(), "", str(model), *options.written([args.output, args.report])])


def _digests(
    reader: Reader, columns: list[Field], counts: Field | None, digest: Callable[..., Any]
) -> Iterator[Any]:
    """`digest` of each batch of rows, which checks them while their lines are still known."""

    def work(batch: Batch) -> Any:
        weights = batch.values.pop("", None)
        return digest(batch.values, counts=weights)

    fields = {column.text: column for column in columns}
    return reader.apply(fields | ({"": counts} if counts else {}), work)


def _summarize(
    reader: Reader, columns: list[Field], counts: Field | None, bounds: options.Range
) -> laese.Summary:
    summary = laese.summarize({column.text: [] for column in columns}, bounds=bounds)

    def extend(rows: Any, counts: Array | None) -> laese.Summary:
        return summary.extended(rows, counts)

    for extended in _digests(reader, columns, counts, extend):
        summary = extended
    return summary


def _gather(
    reader: Reader, columns: list[Field], counts: Field | None, bounds: options.Range
) -> tuple[Any, Array | None]:
    """All the rows, as named columns, and their counts."""

    def check(rows: Any, counts: Array | None) -> Sample:
        return read_chunk(rows, counts=counts, bounds=bounds).checked()

    samples = []
    for sample in _digests(reader, columns, counts, check):
        samples.append(sample)
        if reader.used * len(columns) > MAX_HELD_VALUES:
            raise ValueError(
                f"This method holds all rows in memory, and takes {MAX_HELD_VALUES:,} values "
                "at most. Use --method smooth, which streams them."
            )
    rows = np.concatenate([sample.values for sample in samples])
    weights = np.concatenate([sample.counts for sample in samples]) if counts else None
    return {column.text: values for column, values in zip(columns, rows.T, strict=True)}, weights


def _method(args: argparse.Namespace) -> Any:
    name = args.method or ("fixed" if args.degree else "smooth")
    if name == "smooth":
        if args.degree:
            raise ValueError("The smooth method has no degree. Give --method fixed or aggregate.")
        return laese.Smooth(dependence=False if args.product_form else "auto")
    if not args.bounds:
        raise ValueError(f"The {name} method needs finite bounds. Give --bounds LOW,HIGH.")
    if name == "aggregate":
        return laese.Aggregate(degrees=args.degree or (1, 2, 3, 4), rng=args.seed)
    degrees = args.degree or (4,)
    return laese.FixedDegree(degrees[0] if len(degrees) == 1 else degrees)


def _degrees(text: str) -> str | tuple[int, ...]:
    return text if text == "theory" else tuple(map(options.whole_number, text.split(",")))


def _listed_columns(reader: Reader, listed: str) -> list[Field]:
    names = reader.source.names
    items = [listed] if listed in names else split_list(listed)
    if len(items) > MAX_COLUMNS:
        raise too_wide(len(items))
    fields = [reader.make.number(item) for item in items]
    if not fields or not all(field.columns for field in fields):
        raise ValueError(
            f"Give --columns by name: {', '.join(names[:20])}. "
            "If the names are numbers, give their line with --header-line."
        )
    if len({field.text for field in fields}) < len(fields):
        raise ValueError("--columns names a column twice. Give each once.")
    return fields


def _all_columns(reader: Reader, counts: Field | None) -> list[Field]:
    """Every column but the counts, a label that rows were chosen by, and the rows' own numbers."""
    source = reader.source
    taken = {name for test in reader.where.values() if test.as_text for name in test.columns}
    taken.update(counts.columns if counts else ())
    if len(source.names) > MAX_COLUMNS + len(taken) + 1:
        raise too_wide(len(source.names))
    columns = [
        column for column in source.columns if column.name not in taken and not column.is_filler
    ]
    texts = [column.name for column in columns if column.kind == "text"]
    if texts or not columns:
        usable = ", ".join(column.name for column in columns if column.kind == "number")
        raise ValueError(
            f"Column {texts[0]!r} holds text. Choose the ordered columns with --columns; "
            f"those with numbers are: {usable}."
            if texts
            else "No column is left to fit. Choose them with --columns."
        )
    reader.remedies["out of order"] = (
        "Every column was taken: choose and order them with --columns."
    )
    return [
        reader.make.number(Expression.column(reader.make.name(column.name))) for column in columns
    ]


def _from_an_origin(
    reader: Reader, columns: list[Field], bounds: str | None
) -> tuple[list[Field], options.Range]:
    """Dates as days since a New Year's Day, which each name then states, and bounds to match."""
    reader.make.require_alike(columns)
    are_dates = columns[0].kind == "date"
    low, high = options.read_range("--bounds", bounds, dates=are_dates)
    if not are_dates:
        return columns, (low, high)
    day = reader.source.column(columns[0].columns[0]).early_value()
    origin = np.datetime64(int(day), "D").astype("M8[Y]").astype("M8[D]")
    shift = float(origin.astype(int))
    ends = (None if low is None else low - shift, None if high is None else high - shift)
    return [reader.make.number(f"{column.text} - {origin}") for column in columns], ends


def _note_units(reader: Reader, columns: list[Field]) -> None:
    for unit in ("days", "seconds"):
        if names := [repr(column.text) for column in columns if column.kind == unit]:
            reader.notes.append(f"The unit of {' and '.join(names)} is {unit}.")
