"""What an option asks of each row: a sum of columns, an event, a group or a comparison."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from laese.cli.expressions import Constant, Expression, Kind, find_column, no_such_column, parse
from laese.cli.sources import Part, Source
from laese.cli.spellings import folded
from laese.laws.arguments import TIE
from laese.numerics.arrays import Array

MAX_GROUPS = 50
_COMPARISON = re.compile(r"""((?:"[^"]*"|[^<>=!])+)(<=|>=|!=|==?|<|>)(.+)""")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Field:
    """Something to work out for each row from `columns`: (n,) numbers, NaN where missing."""

    text: str
    columns: list[str]
    read: Callable[[Part], Array]
    kind: Kind = "number"
    as_text: bool = False
    hint: str = ""  # one more remedy for its missing values


@dataclass(frozen=True)
class FieldMaker:
    """Turns the user's words into fields of `source`, or refuses them before any row is read."""

    source: Source

    def name(self, text: str) -> str:
        """The column that `text` names."""
        names = self.source.names
        if name := find_column(text, names) or find_column(text.strip("\"'` "), names):
            return name
        raise no_such_column(text, names)

    def number(self, expression: Expression | str) -> Field:
        """A sum of columns and constants."""
        whole = parse(expression, self.source.names) if isinstance(expression, str) else expression
        kinds = {name: self.source.column(name).kind for name in whole.columns}

        def read(part: Part) -> Array:
            terms = []
            for sign, term in whole.terms:
                if isinstance(term, Constant):
                    values = np.full(len(part.chunk.lines), term.value)
                else:
                    values = part.columns[term].values_like(kinds[term], part.chunk)
                terms.append(values if sign > 0 else -values)
            with np.errstate(invalid="ignore"):  # inf - inf is missing
                return sum(terms[1:], terms[0])

        return Field(whole.text, whole.columns, read, self._kind(whole))

    def unit(self, field: Field) -> str | None:
        """The unit that a field's kind implies, or that the file gives for all of its columns."""
        if field.kind in ("days", "seconds"):
            return field.kind
        units = {self.source.column(name).unit for name in field.columns}
        return units.pop() or None if len(units) == 1 and field.kind == "number" else None

    def event(self, text: str) -> Field:
        """A column of yes and no, or a comparison such as `status = dead`."""
        if _COMPARISON.fullmatch(text) and not find_column(text, self.source.names):
            return self.test(text)
        name = self.name(text)
        return Field(name, [name], lambda p: p.columns[name].events(p.chunk), as_text=True)

    def groups(self, text: str, labels: list[str]) -> Field:
        """Each row's place in `labels`, a list that grows as a column's values are met."""
        name = self.name(text)

        def read(part: Part) -> Array:
            cells = part.columns[name].labels(part.chunk)
            for label in cells.drop_nulls().unique(maintain_order=True):
                if label not in labels:
                    self._add_label(label, labels, name)
            places = np.arange(len(labels), dtype=float)
            return cells.replace_strict(labels, places, default=None).cast(pl.Float64).to_numpy()

        return Field(name, [name], read, as_text=True)

    def test(self, text: str) -> Field:
        """1 where a comparison holds, else 0: `=` and `!=` take a value, `<` and the like a sum."""
        if not (match := _COMPARISON.fullmatch(text)):
            raise ValueError(f"{text!r} is no comparison. Write one like 'sex = F' or 'age >= 60'.")
        left, sign, right = (side.strip() for side in match.groups())
        if sign in _ORDERS:
            return self.compare(self.number(left), sign, self.number(right))
        name = self.name(left)

        def read(part: Part) -> Array:
            same = part.columns[name].equals(right, part.chunk)
            return 1 - same if sign == "!=" else same

        return Field(text, [name], read, as_text=True)

    def compare(self, left: Field, sign: str, right: Field) -> Field:
        """1 where `left sign right` holds, else 0."""
        self.require_alike([left, right])

        def read(part: Part) -> Array:
            one, other = left.read(part), right.read(part)
            other = np.where(np.isclose(one, other, rtol=TIE, atol=0), one, other)  # 8 - 7.9 is 0.1
            return np.where(np.isnan(one) | np.isnan(other), np.nan, _ORDERS[sign](one, other))

        return Field(f"{left.text} {sign} {right.text}", left.columns + right.columns, read)

    def require_alike(self, fields: Sequence[Field]) -> None:
        """Refuse to set dates beside what are not dates."""
        dates = [one for one in fields if one.kind == "date"]
        others = [one for one in fields if one.kind not in ("date", "empty")]
        if dates and others:
            remedy = self._serial_remedy([name for one in fields for name in one.columns])
            raise ValueError(
                f"{dates[0].text!r} is a date, but {others[0].text!r} is not. "
                + (remedy or "Subtract a date from it, to get days.")
            )

    def _add_label(self, label: str, labels: list[str], name: str) -> None:
        if len(labels) == MAX_GROUPS:
            raise ValueError(f"{name!r} makes over {MAX_GROUPS} groups. Choose fewer with --where.")
        labels.append(label)
        keys = folded(pl.Series(labels)).to_list()
        if (other := labels[keys.index(keys[-1])]) != label:  # genotypes differ by case alone
            self.source.notes.append(
                f"{other!r} and {label!r} are spelled apart, so they are two groups."
            )

    def _kind(self, expression: Expression) -> Kind:
        kinds = [
            (sign, self.source.column(term).kind if isinstance(term, str) else term.kind)
            for sign, term in expression.terms
        ]
        found = {kind for _, kind in kinds}
        if "empty" in found:
            return "empty"
        dates = sum(sign for sign, kind in kinds if kind == "date")
        # A date less 40670 days is no date that anyone means.
        subtracted = [term for sign, term in expression.terms if sign < 0 and isinstance(term, str)]
        serial = self._serial_remedy(
            subtracted if dates > 0 else expression.columns if dates else []
        )
        if serial or dates not in (0, 1) or ("seconds" in found and found & {"date", "days"}):
            remedy = serial or "Subtract a date from a date, or add days to one."
            raise ValueError(f"{expression.text!r} is neither a date nor a duration. {remedy}")
        if found & {"date", "days"}:
            return "date" if dates else "days"
        return "seconds" if "seconds" in found else "number"

    def _serial_remedy(self, names: Sequence[str]) -> str:
        for column in map(self.source.column, names):
            if column.kind == "number" and column.may_be_serial:
                return f"If {column.name!r} holds a spreadsheet's day numbers, give --dates serial."
        return ""
