"""Find the law of a value that was seen only inside a window.

A row is in the file only because LOW <= V <= HIGH. Each of these may be a column, or a sum or
difference of columns, numbers and dates. A cell of inf or -inf means no limit.

examples:
  laese truncated aids.csv --value induct --window-to "8 - infect" --report aids.html
  laese truncated residents.csv --value age --window-from entry --event died --given 68, --by sex
  laese truncated cases.csv --value "reported - onset" --as-of 2024-03-01
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import laese
from laese.cli import options
from laese.cli.expressions import Constant, Expression, constant, parse
from laese.cli.output import show, show_json
from laese.errors import RowError
from laese.numerics.arrays import Array
from laese.truncation.axis import Axis

if TYPE_CHECKING:
    from laese.cli.fields import Field
    from laese.cli.reader import Batch, Reader
    from laese.cli.sources import Part
    from laese.truncation.law import LatentLaw

_OPEN_HINT = " If an empty limit means no limit, give --empty-is-open."


def add_command(commands: Any) -> None:
    parser = options.add_parser(commands, "truncated", run, __doc__)
    add = parser.add_argument
    add("--value", required=True, metavar="V", help="the quantity whose law is wanted")
    add("--window-from", metavar="LOW", help="the least value that could have been seen")
    add("--window-to", metavar="HIGH", help="the greatest value that could have been seen")
    add(
        "--as-of",
        metavar="DATE",
        help="if V is END - START: set aside rows that end later, and take DATE - START as HIGH",
    )
    add(
        "--event",
        metavar="E",
        help="1 or yes if V was seen, 0 or no if it is censored; or a test like 'status = dead'",
    )
    add("--until", metavar="U", help="the value lies between V and U")
    add("--empty-is-open", action="store_true", help="take an empty LOW, HIGH or U as no limit")
    add(
        "--closed",
        choices=["auto", "both", "left", "right", "neither"],
        default="auto",
        help="which edges of a window admit a tie",
    )
    add(
        "--given",
        metavar="LOW,HIGH",
        help="answer given LOW < V <= HIGH; leave a side empty: '816,'",
    )
    add("--by", metavar="GROUP", help="one law for each value of this column")
    add("--unit", help="a label for V's unit; dates may be counted in hours, weeks or years")
    options.add_fitting(parser)
    options.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    named = [
        args.value,
        args.window_from,
        args.window_to,
        args.until,
        args.event,
        args.counts,
        args.by,
    ]
    with ExitStack() as cleanup:
        reader = options.open_reader(args, named, cleanup)
        options.check_outputs([args.output, args.report], reader.source.files)
        labels: list[str] = []
        fields = _fields(reader, args)
        if args.by:
            fields["by"] = reader.make.groups(args.by, labels)
        axis = _axis(reader, fields["value"], args.unit)
        given = options.read_range_on(axis, "--given", args.given)
        summaries = _summarize(reader, fields, labels, axis, args)

    laws, failures = {}, {}
    for label in sorted(summaries, key=_natural_order):
        try:
            law = laese.fit_truncated(summaries[label], resolution=args.resolution)
            laws[label] = law.given(*given) if args.given else law
        except ValueError as error:
            failures[label] = str(error)
    if not laws:
        raise ValueError(next(iter(failures.values())))
    _publish(args, reader, laws, failures, fields["by"].text if args.by else None)


def _axis(reader: Reader, value: Field, unit: str | None) -> Axis:
    dtype = {"days": "m8[s]", "date": "M8[s]"}.get(value.kind, "float")
    if value.kind == "seconds" and unit not in (None, "seconds"):
        raise ValueError("Times like 1:23:45 are counted in seconds. Leave out --unit.")
    return Axis.of(np.empty(0, dtype), value.text, unit or reader.make.unit(value))


def _fields(reader: Reader, args: argparse.Namespace) -> dict[str, Field]:
    texts = {
        "value": args.value,
        "low": args.window_from,
        "high": args.window_to,
        "until": args.until,
    }
    fields = {key: reader.make.number(text) for key, text in texts.items() if text}
    value = fields["value"]
    if not value.columns:
        raise ValueError(f"--value must name a column: {', '.join(reader.source.names)}.")
    limits = [field for field in fields.values() if field.text.lower().lstrip("+-") != "inf"]
    reader.make.require_alike(limits)
    if args.event:
        fields["event"] = reader.make.event(args.event)
        if args.until:  # the event says whether an empty cell is an exact value or an open end
            fields["until"] = _filled(fields["until"], value)
    for key, end in {"low": "-inf", "high": "inf", "until": "inf"}.items():
        if key in fields and args.empty_is_open:
            fields[key] = _filled(fields[key], reader.make.number(end))
        elif key in fields:
            fields[key] = replace(fields[key], hint=_OPEN_HINT)
    if args.as_of:
        fields["high"] = _cut(reader, args, fields.get("high"))
    elif value.kind == "days" and (date := re.search(r"\d{4}-\d+-\d+", args.window_to or "")):
        remedy = f"To set aside what was not yet known then, give --as-of {date[0]}."
        reader.remedies["outside the window"] = remedy
    if args.counts:
        fields["counts"] = reader.make.number(args.counts)
    window = [fields[key].text for key in ("low", "value", "high") if key in fields]
    if len(window) > 1:
        reader.notes.append(f"The window is {' <= '.join(window)}.")
    return fields


def _filled(field: Field, stand_in: Field) -> Field:
    def read(part: Part) -> Array:
        values = field.read(part)
        return np.where(np.isnan(values), stand_in.read(part), values)

    return replace(field, read=read)


def _cut(reader: Reader, args: argparse.Namespace, high: Field | None) -> Field:
    """Set aside the rows that end after `--as-of`, and return the upper limit that this imposes."""
    now = constant(args.as_of)
    if now is None:
        raise ValueError(
            f"Cannot read --as-of {args.as_of}. Write it as year-month-day: 2011-06-02."
        )
    value = parse(args.value, reader.source.names)
    ends = [term for sign, term in value.terms if sign > 0 and not isinstance(term, Constant)]
    if len(ends) != 1 or len(value.terms) == 1 or args.event or args.until:
        raise ValueError(
            '--as-of needs --value "END - START", without --event or --until. '
            "For other data, choose the rows with --where and give --window-to."
        )
    end = Expression.column(ends[0])
    cut_off = Expression(args.as_of, ((1, now),))
    test = reader.make.compare(reader.make.number(end), "<=", reader.make.number(cut_off))
    reader.where[f"with {end.text} after {args.as_of}"] = test
    terms = tuple(
        (sign, now if (sign, term) == end.terms[0] else term) for sign, term in value.terms
    )
    limit = reader.make.number(Expression(value.text.replace(end.text, args.as_of, 1), terms))
    if high is None:
        return limit
    text = high.text if high.text == limit.text else f"min({high.text}, {limit.text})"
    return replace(high, text=text, read=lambda part: np.minimum(high.read(part), limit.read(part)))


def _summarize(
    reader: Reader,
    fields: dict[str, Field],
    labels: list[str],
    axis: Axis,
    args: argparse.Namespace,
) -> dict[str, Any]:
    """A summary of the rows for each group's label, or for "" if there are no groups."""
    bounds, scale = options.read_range_on(axis, "--bounds", args.bounds), axis.per_day

    def summarize(columns: dict[str, Array]) -> Any:
        value, low, high, until = (
            columns[key] * scale if key in columns else None
            for key in ("value", "low", "high", "until")
        )
        summary = laese.summarize_truncated(
            value,
            window=(low, high),
            until=until,
            event=columns.get("event"),
            counts=columns.get("counts"),
            bounds=bounds,
            closed=args.closed,
        )
        return replace(summary, axis=axis)  # NumPy's own durations could not be infinite

    def by_group(batch: Batch) -> Iterator[tuple[str, Any]]:
        if "by" not in fields:
            yield "", summarize(batch.values)
            return
        for place in np.unique(batch.values["by"]):
            rows = batch.values["by"] == place
            try:
                yield labels[int(place)], summarize({k: v[rows] for k, v in batch.values.items()})
            except RowError:
                summarize(batch.values)  # raises the same, with the count and the row of the batch
                raise

    totals: dict[str, Any] = {}
    for parts in reader.apply(fields, lambda batch: list(by_group(batch))):
        for label, part in parts:
            totals[label] = totals[label] + part if label in totals else part
    return totals


def _natural_order(label: str) -> list[Any]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", label))]


def _publish(
    args: argparse.Namespace,
    reader: Reader,
    laws: dict[str, LatentLaw],
    failures: dict[str, str],
    by: str | None,
) -> None:
    reader.notes += [f"{by} = {label} was not fitted. {why}" for label, why in failures.items()]
    models = _model_paths(args.output, list(laws)) if args.output else []
    options.check_outputs([*models, args.report], reader.source.files)
    for law, path in zip(laws.values(), models, strict=False):
        law.save(path)
    titled = {f"{by} = {label}": law for label, law in laws.items()}
    if args.report:
        from laese.display import report_latent

        subject = titled if by else laws[""]
        report_latent(subject, args.report, command=args.command_line, notes=reader.account())
    if args.json:
        groups = {label: law.summary() for label, law in laws.items()}
        record = {"by": by, "groups": groups, "not_fitted": failures} if by else groups[""]
        show_json(record | {"read": reader.record()})
    else:
        texts = [f"\n== {title} ==\n{law}" if by else f"\n{law}" for title, law in titled.items()]
        show([*reader.account(), *texts, *options.written([*models, args.report])])


def _model_paths(output: str, labels: list[str]) -> list[Path]:
    """law.json, or law.LABEL.json for each group, with only safe characters in LABEL."""
    path = Path(output)
    if labels == [""]:
        return [path]
    safe = [re.sub(r"[^\w-]+", "_", label)[:60] for label in labels]
    if len({name.casefold() for name in safe}) < len(safe):
        safe = [f"{n}-{name}" for n, name in enumerate(safe, 1)]
    return [path.with_name(f"{path.stem}.{name}{path.suffix}") for name in safe]
