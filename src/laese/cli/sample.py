"""Draw rows from a saved model, as CSV.

examples:
  laese sample flaws.json -n 1000 --seed 1 -o draws.csv
  laese sample flaws.json --given "depth = 2.5"
  laese sample lifetime.json --given ,40
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np

import laese
from laese.cli import options
from laese.cli.expressions import constant, find_column, no_such_column, split_list
from laese.cli.output import destination, progress, write_csv

_VALUES_AT_ONCE = 1 << 20


def add_command(commands: Any) -> None:
    add = options.add_parser(commands, "sample", run, __doc__).add_argument
    add("model", metavar="MODEL", help="a file saved by `fit -o` or `truncated -o`")
    add("-n", "--size", type=options.whole_number, default=1000, help="how many rows (1000)")
    add("--seed", type=options.whole_number, help="draw the same rows each time")
    add(
        "--given",
        metavar="CONDITION",
        help="'COLUMN = VALUE,...' for a joint model; LOW,HIGH for a truncated one",
    )
    add("-o", "--output", metavar="CSV", help="the file to write (default: standard output)")


def run(args: argparse.Namespace) -> None:
    from laese.truncation.law import LatentLaw

    options.check_outputs({args.output} - {"-"}, [args.model])
    model = laese.load(args.model)
    are_dates = False
    if isinstance(model, LatentLaw):
        names, are_dates = [model.name], model.sample.axis.kind == "dates"
        law: Any = model.given(*options.read_range_on(model.sample.axis, "--given", args.given))
    elif args.given:
        fixed = dict(_fixed(item, model.names) for item in split_list(args.given))
        names, law = [name for name in model.names if name not in fixed], model.conditional(fixed)
    else:
        names, law = list(model.names), model
    rng, step = np.random.default_rng(args.seed), _VALUES_AT_ONCE // len(names)
    with destination(args.output) as file, progress("Drawing") as show:
        for start in range(0, args.size or 1, step):
            draws = law.rvs(min(step, args.size - start), random_state=rng).reshape(-1, len(names))
            cells = [list(map(law.format, draws[:, 0]))] if are_dates else draws.T
            write_csv(file, list(zip(names, cells, strict=True)), header=not start)
            show((start + step) / (args.size or 1))


def _fixed(text: str, names: Sequence[str]) -> tuple[str, float]:
    written, _, value = (side.strip("\"' ") for side in text.rpartition("="))
    if not written or not (number := constant(value)) or number.kind != "number":
        raise ValueError(f"Cannot read --given {text}. Write it as '{names[0]} = 2.5'.")
    if not (name := find_column(written, names)):
        raise no_such_column(written, names)
    return name, number.value
