"""The chain of a finished law, on grids that resolve it.

Columns that are joined by order alone share a grid. Each gap link starts a new one: crossing it
costs the product of the panels on its two sides, which must not grow with the length of the chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from laese.numerics.arrays import Array
from laese.numerics.chain import Chain, panel_errors, split_where
from laese.numerics.links import GapLink, Link
from laese.numerics.piecewise import ROUGHEST, Piecewise, misfit, span_of
from laese.numerics.quadrature import LOG_ZERO, Grid, log_sum, roughness
from laese.numerics.tails import Tailed

MOST_PANELS = 40_000

# Pairs of panels that the gap links may cross, at some microseconds each.
MOST_CROSSINGS, MORE_A_LINK = 2_500_000, 60_000
MOST_ROUNDS, MOST_SWEEPS = 200, 3

_DRIFT = 1e-7  # the probability that an out-of-date message may misplace
_TOO_DETAILED = "This law has more detail than can be resolved. Try fewer columns."


@dataclass(frozen=True, eq=False)
class Column:
    """One column's factor and messages, (panels, NODES), in the notation of `Chain`."""

    grid: Grid
    log_factor: Array
    log_forward: Array
    log_backward: Array

    @cached_property
    def arriving(self) -> Array:
        """The logarithm of A_i p_i: the weight of the chain up to and with this column."""
        return self.log_forward + self.log_factor

    @cached_property
    def psi(self) -> float:
        return float(log_sum((self.arriving + self.log_backward + self.grid.log_weights).ravel()))

    @cached_property
    def log_marginal(self) -> Array:
        return self.arriving + self.log_backward - self.psi

    @cached_property
    def masses(self) -> Array:
        return np.exp(np.minimum(self.log_marginal + self.grid.log_weights, 0))

    @cached_property
    def panel_masses(self) -> Array:
        masses: Array = self.masses.sum(axis=1)
        return masses

    @property
    def errors(self) -> Array:
        """For each panel, a bound on the probability that it may misplace."""
        parts = self.log_factor, self.log_forward, self.log_backward
        errors, rough = panel_errors(self.grid, *parts, self.psi), roughness(self.arriving)
        # A Gauss rule's error is about the cube of the roughness: no gain on a very rough panel.
        return np.maximum(errors, 1e5 * rough**3 * self.panel_masses, out=errors)

    def held(self, log_values: Array, least: float) -> Piecewise:
        """A table of these values, as far out as a panel has that much mass."""
        table = Piecewise.through_logs(self.grid, log_values)
        return table.within(*span_of(self.panel_masses > least))


class TabulatedChain:
    """A chain whose factors are tables, as runs of ordered columns with a gap link between two.

    Each column's `edges` are refined until no panel's error is above the tolerance. A link is not
    crossed again for the panels that the `known` chain has too.
    """

    def __init__(
        self,
        edges: Sequence[Array],
        factors: Sequence[Tailed],
        links: Sequence[Link],
        tolerance: float = np.inf,
        known: "TabulatedChain | None" = None,
    ) -> None:
        self.factors, self.links = factors, links
        self._gap_links = [link for link in links if isinstance(link, GapLink)]
        self.linked = bool(self._gap_links)
        self._places = runs_between([isinstance(link, GapLink) for link in links])
        self._runs = [
            self._blank(r, Grid(np.unique(np.concatenate([edges[i] for i in places]))), known)
            for r, places in enumerate(self._places)
        ]
        self._require_few_panels()
        # For each run and side, its neighbour there as it was when their link was first crossed.
        self._sources: dict[tuple[int, int], Chain] = dict(known._sources) if known else {}
        numbers = range(len(self._runs))
        for r in numbers:
            self._fill(r, -1)
        # Each run is refined before it passes a message on, or its errors would live on in that.
        for sweep, side in enumerate([1, -1] * MOST_SWEEPS):
            renewed = False
            for r in numbers[::-side]:
                if (stale := self._is_stale(r, side)) or not sweep:
                    self._fill(r, side, anew=stale)
                    self._refine(r, tolerance)
                    renewed = True
            if not renewed:
                break
        self.columns = [column for run in self._runs for column in _columns_of(run)]
        self.psi = self.columns[-1].psi

    @cached_property
    def grid(self) -> Grid:
        """A grid for all the columns."""
        return Grid(np.unique(np.concatenate([run.grid.edges for run in self._runs])))

    def _blank(self, r: int, grid: Grid, known: "TabulatedChain | None") -> Chain:
        """Run r on this grid. The messages that enter it are NaN, where they are not known."""
        log_factors = np.array([self.factors[i].cut_on(grid) for i in self._places[r]])
        if known is None:
            return Chain(grid, log_factors, np.nan, np.nan)
        old = known._runs[r]
        panel = old.grid.edges[1:-1].searchsorted(grid.edges[:-1], side="right")
        same = (grid.widths == old.grid.widths[panel])[:, None]
        ends = np.where(same, [old.log_forward[0, panel], old.log_backward[-1, panel]], np.nan)
        return Chain(grid, log_factors, *ends)

    def _fill(self, r: int, side: int, anew: bool = False) -> None:
        """Complete the message that enters run r from below (side = -1) or above (side = 1)."""
        run = self._runs[r]
        message = np.zeros_like(run.grid.nodes)
        if 0 <= r + side < len(self._runs):
            source, link = self._runs[r + side], self._gap_links[min(r, r + side)]
            message += np.nan if anew else run.log_after if side > 0 else run.log_before
            if (new := np.isnan(message[:, 0])).any():
                message[new] = link.cross(source.grid, source.leaving(-side), run.grid, side, new)
            if new.all():
                self._sources[r, side] = source
        before, after = (run.log_before, message) if side > 0 else (message, run.log_after)
        self._runs[r] = replace(run, log_before=before, log_after=after)

    def _is_stale(self, r: int, side: int) -> bool:
        """Whether the neighbour on that side has changed since its message was made."""
        if (r, side) not in self._sources:
            return False
        now, then = self._runs[r + side], self._sources[r, side]
        new, old = (Piecewise.through_logs(run.grid, run.leaving(-side)) for run in (now, then))
        changes = np.minimum(np.abs(new.on(now.grid) - old.on(now.grid)), 1)
        return bool(np.vdot(now.masses[0 if side > 0 else -1], changes) > _DRIFT)

    def _refine(self, r: int, tolerance: float) -> None:
        for _ in range(MOST_ROUNDS):
            self._fill(r, -1)
            self._fill(r, 1)
            run = self._runs[r]
            if run.psi < LOG_ZERO / 2:
                raise ValueError("This law has no mass: its columns can never be in order.")
            errors = np.max([*map(self._errors, self._places[r], _columns_of(run))], axis=0)
            finer = split_where(run.grid, errors / tolerance)
            if finer.panels == run.grid.panels:
                return
            self._runs[r] = self._blank(r, finer, self)
            self._require_few_panels()
        raise ValueError(_TOO_DETAILED)

    def _require_few_panels(self) -> None:
        panels = np.array([run.grid.panels for run in self._runs])
        crossings = panels[:-1] @ panels[1:]
        if panels.max() > MOST_PANELS or crossings > MOST_CROSSINGS + MORE_A_LINK * len(panels):
            raise ValueError(_TOO_DETAILED)

    def _errors(self, i: int, column: Column) -> Array:
        errors = column.errors
        if self.linked and 0 < i < len(self.links):  # a message enters a gap link as a logarithm
            rough = misfit(np.array([column.log_forward, column.log_backward]) + column.log_factor)
            # A table is level where it is very rough, and may then misplace a panel's whole mass.
            wrong = np.where(rough > ROUGHEST, 1e4, 10 * rough).max(axis=0)
            errors = np.maximum(errors, wrong * column.panel_masses)
        return errors


class DetailedChain(TabulatedChain):
    """Fine enough to interpolate each marginal's logarithm, far into the tails."""

    def _errors(self, i: int, column: Column) -> Array:
        # A link's table of gaps ends where 1e-13 is left, so smaller masses are rough by nature.
        matters = column.panel_masses > (1e-10 if self.linked else 1e-20)
        weights = np.maximum(column.panel_masses, (1e-5 if self.linked else 1e-4) * matters)
        rough = np.minimum(misfit(column.log_marginal), 1)
        errors: Array = np.maximum(column.errors, rough * weights)
        return errors

    def marginal(self, i: int) -> Piecewise:
        """The log-density of a column, as far out as it is resolved."""
        column = self.columns[i]
        values = column.log_marginal
        first, stop = span_of(column.panel_masses > 1e-20)
        rough = np.flatnonzero((misfit(values) > 1e-3) | (values.min(axis=1) < -1e3))
        first = rough[rough < first].max(initial=-1) + 1
        stop = rough[rough >= stop].min(initial=len(values))
        return Piecewise.through_logs(column.grid, values).within(first, stop)


def runs_between(parted: Sequence[bool]) -> list[range]:
    """The runs of columns that are left when the marked pairs of neighbours are parted."""
    starts = [i + 1 for i, is_parted in enumerate(parted) if is_parted]
    return [range(*ends) for ends in pairwise([0, *starts, len(parted) + 1])]


def _columns_of(run: Chain) -> list[Column]:
    parts = zip(run.log_factors, run.log_forward, run.log_backward, strict=True)
    return [Column(run.grid, *part) for part in parts]
