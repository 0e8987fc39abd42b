"""One chain from stretches that were fitted apart, each starting where the last one ends.

The likelihood of a Markov chain splits at any column, into the law of the columns up to it and that
of the later ones given it. So nothing is lost by fitting a stretch alone, on its own quadrature.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from laese.numerics.links import Link
from laese.numerics.piecewise import Piecewise, misfit, span_of
from laese.numerics.quadrature import LOG_ZERO, Grid
from laese.numerics.resolving import coarse_chain
from laese.numerics.tabulated import Column, TabulatedChain
from laese.numerics.tails import Tailed

_MOST_SPLITS = 8
_MISPLACED = 2e-5  # the probability that a panel may misplace


class Stretch(Protocol):
    @property
    def log_factors(self) -> Sequence[Piecewise]: ...

    @property
    def links(self) -> Sequence[Link]: ...

    @property
    def converged(self) -> bool: ...

    @property
    def steps(self) -> int: ...


def joined(
    stretches: Sequence[Stretch], bounds: tuple[float, float]
) -> tuple[list[Piecewise], list[Link]]:
    """The log-factors and links of the whole chain."""
    log_factors, links = list(stretches[0].log_factors), list(stretches[0].links)
    for stretch in stretches[1:]:
        log_factors[-1] = _over_backward_message(log_factors[-1], stretch, bounds)
        log_factors += stretch.log_factors[1:]
        links += stretch.links
    return log_factors, links


def _over_backward_message(
    log_factor: Piecewise, stretch: Stretch, bounds: tuple[float, float]
) -> Piecewise:
    """Divided by that message, the rest of the stretch is a law given its first column."""
    first = _first_column(stretch, bounds)
    log_backward = first.log_backward
    reached = (log_backward.min(axis=1) > LOG_ZERO / 2) & (first.panel_masses > 1e-18)
    message = Piecewise.through_logs(
        first.grid, np.where(log_backward > LOG_ZERO / 2, log_backward, 0)
    )
    message = message.within(*span_of(reached))
    low = max(log_factor.edges[0], message.edges[0])
    high = min(log_factor.edges[-1], message.edges[-1])
    grid = Grid(np.unique(np.append(log_factor.edges, message.edges).clip(low, high)))
    return Piecewise.through(grid, log_factor.on(grid) - message.on(grid))


def _first_column(stretch: Stretch, bounds: tuple[float, float]) -> Column:
    """On panels that also follow its message's logarithm, which bends sharply inside a pile."""
    chain = coarse_chain([Tailed(table, *bounds) for table in stretch.log_factors], stretch.links)
    for _ in range(_MOST_SPLITS):
        first, *others = chain.columns
        rough = np.minimum(misfit(first.log_backward), 1) * first.panel_masses > _MISPLACED
        if not rough.any():
            break
        edges = [first.grid.split(1 + 2 * rough).edges, *(other.grid.edges for other in others)]
        chain = TabulatedChain(edges, chain.factors, chain.links, known=chain)
    return chain.columns[0]
