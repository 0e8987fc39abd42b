"""Smooth densities from ordered and truncated data.

examples:
  laese fit flaws.csv --columns depth,length -o flaws.json
  laese truncated cases.csv --value "reported - onset" --as-of 2024-03-01 --report delay.html
  laese sample flaws.json -n 1000
  laese score flaws.json new_flaws.csv

`laese COMMAND --help` tells more.
"""

import argparse
import atexit
import gc
import io
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import NoReturn

from laese.cli.output import show
from laese.version import __version__

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports those signals
_TAKES_SUM = re.compile(r"--(bounds|given|columns|value|window-from|window-to|until|where|as-of)")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"laese: {message}. See `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code: 0, 1 for bad input, or 2 for bad options."""
    # Searching the modules for garbage, as they load and at exit, takes a quarter of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        args = _parser().parse_args(_attach_negatives(words or ["--help"]))
        args.command_line = shlex.join(["laese", *words])
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (ValueError, OSError, MemoryError) as error:
        show([f"laese: {_explain(error)}"], file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    from laese.cli import fit, options, sample, score, study, truncated

    parser = _Parser(prog="laese", **options.described(__doc__))
    parser.add_argument("--version", action="version", version=f"laese {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (fit, truncated, sample, score, study):
        command.add_command(commands)
    return parser


def _attach_negatives(words: Sequence[str]) -> list[str]:
    """`--bounds -5,5` as `--bounds=-5,5`, since argparse takes `-5,5` for an option."""
    joined: list[str] = []
    for word in words:
        if joined and _TAKES_SUM.fullmatch(joined[-1]) and re.match(r"-(?!-|[oh]$)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"Cannot open {error.filename}: {error.strerror}."
    return "Out of memory. Give fewer rows." if isinstance(error, MemoryError) else str(error)
