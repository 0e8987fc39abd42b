"""The default fit: decide which neighbours need a link, fit the stretches, and join them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from laese.fitting.cells import Pairs, Tally
from laese.fitting.dependence import check_triple, excess_spread, first_look, second_look
from laese.fitting.extent import is_scattered
from laese.fitting.joining import Stretch, joined
from laese.fitting.link_terms import LinkedFit
from laese.fitting.linked import TooThin, fit_linked
from laese.fitting.product_form import ProductChain, ProductFit, fit_product
from laese.fitting.residuals import Residuals
from laese.fitting.series import NO_POINTS
from laese.fitting.summary import Summary
from laese.laws.diagnostics import Diagnostics, PairCheck
from laese.laws.joint import JointLaw
from laese.numerics.links import GapLink
from laese.numerics.piecewise import Piecewise
from laese.numerics.tabulated import runs_between
from laese.numerics.tails import Tailed

# The share of the pairs with the product form that is given a link all the same. It is lower in a
# long chain, and higher for few rows, where a missed link costs far more than a needless one.
LEVEL = 0.004

LONGEST_RUN = 12

# More rows than these are weighed as this many, since no fit is more precise. Rounding caps what
# can be learnt, and with it the size of a step that the solver can check.
MOST_ROWS, MOST_ROUNDED_ROWS = 1e8, 1e6


@dataclass(frozen=True)
class Smooth:
    """The default method: many terms, with the smoothness and the links chosen from the data.

    With `dependence=False` the law has the product form whatever the data say.

    >>> import laese, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> low = rng.normal(size=500)
    >>> rows = np.column_stack([low, low + rng.gamma(9, 0.1, size=500)])
    >>> laese.fit(rows).diagnostics.pairs[0].linked
    True
    >>> laese.fit(rows, method=Smooth(dependence=False)).diagnostics.pairs[0].linked
    False
    """

    dependence: Literal["auto", False] = "auto"

    def __post_init__(self) -> None:
        if self.dependence is not False and str(self.dependence) != "auto":
            raise ValueError(
                f'dependence is {self.dependence!r}. Pass "auto", or False for the product form.'
            )

    def fit(self, summary: Summary) -> JointLaw:
        summary.check()
        data = _Data.of(summary)
        checks, products = _settle_links(data, may_link=bool(self.dependence))
        stretches = _stretches(data, checks, products)
        bounds = summary.bounds
        make_law = partial(JointLaw, *joined(stretches, bounds), names=summary.names, bounds=bounds)
        if any(check.linked for check in checks):
            rows = data.linked_rows(checks)
            tallies = [_weighed_as(tally, rows) for tally in data.tallies]
            law = make_law(marginal_errors=partial(_errors_alone, tallies, bounds))
        else:
            chain = ProductChain(list(products.values()))
            law = make_law(
                identified=chain.identified,
                marginal_errors=chain.marginal_errors,
                factor_errors=chain.factor_errors,
            )
        return law.with_diagnostics(_diagnostics(law, data, checks, stretches))


@dataclass(frozen=True, eq=False)
class _Data:
    """A summary's tables, with counts scaled to the independent rows that they are worth."""

    summary: Summary
    tallies: list[Tally]
    pairs: list[Pairs]
    repeats: float

    @classmethod
    def of(cls, summary: Summary) -> Self:
        tallies = [summary.column(i) for i in range(summary.d)]
        pairs = [summary.pair(i) for i in range(summary.d - 1)]
        repeats = min(map(_repeats, tallies))
        most = MOST_ROUNDED_ROWS if any(tally.resolution for tally in tallies) else MOST_ROWS
        rows = min(summary.n / repeats, most)
        tallies = [_weighed_as(tally, rows) for tally in tallies]
        pairs = [replace(p, counts=p.counts * min(rows / p.counts.sum(), 1)) for p in pairs]
        return cls(summary, tallies, pairs, repeats)

    def pair(self, i: int) -> tuple[Pairs, list[Tally]]:
        return self.pairs[i], self.tallies[i : i + 2]

    def linked_rows(self, checks: Sequence[PairCheck]) -> float:
        """The fewest rows behind a link. It is fitted to its pairs, which may be only a sample."""
        both = zip(self.pairs, checks, strict=True)
        return min(float(pairs.counts.sum()) for pairs, check in both if check.linked)


def _weighed_as(tally: Tally, rows: float) -> Tally:
    return replace(tally, counts=tally.counts * (rows / tally.counts.sum()))


def _repeats(tally: Tally) -> float:
    """How often the typical value was copied.

    Independent draws do not repeat unless they were rounded or binned, which spaces them evenly.
    Taken as new draws, copies would call for a spike on each value.
    """
    typical = float(np.median(tally.counts))
    if typical <= 1 or not is_scattered(tally):
        return 1.0
    return float(np.clip(tally.counts.sum() / min(100, 3 * len(tally.values)), 1, typical))


def _settle_links(data: _Data, may_link: bool) -> tuple[list[PairCheck], dict[range, ProductFit]]:
    """Each pair's check, and the fit of each run of columns that is left without a link."""
    names, rows = data.summary.names, data.tallies[0].counts.sum()
    level = LEVEL * np.clip(300 / rows, 1, 10) / max(len(data.pairs), 1) ** 0.5
    checks = [first_look(both, *data.pair(i), level) for i, both in enumerate(pairwise(names))]
    fits: dict[range, ProductFit] = {}
    while True:
        checks = [replace(c, linked=may_link and not c.product_form_holds) for c in checks]
        runs = _runs([check.linked for check in checks])
        if all(run in fits for run in runs):
            return checks, {run: fits[run] for run in runs}
        for run in (run for run in runs if run not in fits):
            fit = fits[run] = fit_product(data.tallies[run.start : run.stop], data.summary.bounds)
            for i in run[:-1]:
                checks[i] = second_look(checks[i], fit, i - run.start, *data.pair(i), level)


def _runs(linked: Sequence[bool]) -> list[range]:
    """The stretches of two or more columns that have no link, or the only column."""
    runs = [range(1)] if not linked else []
    for run in runs_between(linked):
        # A joint fit costs the cube of its length, so a long run is cut, with a column shared.
        parts = math.ceil((len(run) - 1) / (8 if len(run) > LONGEST_RUN else LONGEST_RUN))
        cuts = np.linspace(run[0], run[-1], parts + 1).round().astype(int).tolist()
        runs += [range(first, last + 1) for first, last in pairwise(cuts)]
    return runs


def _stretches(
    data: _Data, checks: Sequence[PairCheck], products: dict[range, ProductFit]
) -> list[Stretch]:
    by_start: dict[int, Stretch] = {run.start: fit for run, fit in products.items()}
    for i, check in enumerate(checks):
        lower, upper = check.names
        if check.linked:
            tables = [table for stretch in by_start.values() for table in stretch.log_factors]
            shared = np.unique(np.concatenate([NO_POINTS, *(table.edges for table in tables)]))
            try:
                by_start[i] = fit_linked(*data.pair(i), data.summary.bounds, shared)
            except TooThin:
                raise ValueError(
                    f"Column {upper!r} is a function of {lower!r}, or so nearly one that the two "
                    f"have no joint density to estimate. Leave {upper!r} out."
                ) from None
        elif not check.product_form_holds and not all(fit.converged for fit in products.values()):
            raise ValueError(
                f"Columns {lower!r} and {upper!r} move together too closely for the product form. "
                "Leave out dependence=False."
            )
    return [by_start[start] for start in sorted(by_start)]


def _errors_alone(tallies: Sequence[Tally], bounds: tuple[float, float]) -> list[Piecewise]:
    """A link leaves each marginal free, so that it is as uncertain as if it were fitted alone."""
    return [fit_product([tally], bounds).marginal_errors()[0] for tally in tallies]


def _diagnostics(
    law: JointLaw, data: _Data, checks: Sequence[PairCheck], stretches: Sequence[Stretch]
) -> Diagnostics:
    summary, notes = data.summary, []
    mean_log_density = -law.psi
    for tally, log_factor in zip(data.tallies, law.log_factors, strict=True):
        log_values = Tailed(log_factor, *law.bounds)(tally.values)
        mean_log_density += np.average(log_values, weights=tally.counts)
    for pairs, link in zip(data.pairs, law.links, strict=True):
        if isinstance(link, GapLink):
            log_values = link.log_between(pairs.lower, pairs.upper)
            mean_log_density += np.average(log_values, weights=pairs.counts)
    distances = [
        Residuals.of(tally, column.grid, column.masses).distance
        for tally, column in zip(data.tallies, law.chain.columns, strict=True)
    ]
    triples = [
        check_triple(summary.names[i : i + 3], rows[:, i : i + 3], counts, summary.n, data.repeats)
        for rows, counts in ([summary.sketch] if summary.d > 2 else [])
        for i in range(summary.d - 2)
    ]
    linked = [i for i, check in enumerate(checks) if check.linked]
    linked_fits = [stretch for stretch in stretches if isinstance(stretch, LinkedFit)]
    for i, fit in zip(linked, linked_fits, strict=True):
        (lower, upper), (pairs, tallies) = checks[i].names, data.pair(i)
        excess = excess_spread(fit, pairs, max(tally.resolution for tally in tallies))
        if excess > 2:
            notes.append(
                f"{upper} is nearly a function of {lower}, on a curve that a link cannot follow. "
                f"Given {lower}, the model's {upper} is about {excess:.0f} times too spread out."
            )
    if any(not data.pairs[i].exact for i in linked):
        notes.append(
            "A link is learnt from a sample of the pairs: "
            f"the precision is that of {data.linked_rows(checks):,.0f} rows."
        )
    rows = data.linked_rows(checks) if linked else data.tallies[0].counts.sum()
    for name, distance in zip(summary.names, distances, strict=True):
        if distance > max(2 / math.sqrt(rows), 1e-3):
            notes.append(
                f"{name} has detail that the model smooths over, such as many piles or cycles: its "
                f"CDF is off by up to {distance:.2g}, which is more than its bands allow for."
            )
    if data.repeats > 1:
        notes.append(
            "The values repeat although they are not rounded, so they are taken as copies: "
            f"the precision is that of {summary.n / data.repeats:,.0f} rows."
        )
    return Diagnostics(
        "Smooth",
        summary.n,
        converged=all(stretch.converged for stretch in stretches),
        steps=sum(stretch.steps for stretch in stretches),
        mean_log_density=float(mean_log_density),
        resolution=tuple(tally.resolution for tally in data.tallies),
        pairs=tuple(checks),
        triples=tuple(triples),
        cdf_distances=tuple(distances),
        notes=tuple(notes),
    )
