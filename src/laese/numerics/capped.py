"""The joint CDF: the mass of a chain whose columns are capped at c_1 <= ... <= c_d."""

from functools import partial

import numpy as np
from numpy.polynomial import legendre

from laese.numerics.adaptive import refined
from laese.numerics.arrays import Array, Indices, clipped
from laese.numerics.cumulative import Cumulative
from laese.numerics.links import GapLink
from laese.numerics.piecewise import Piecewise, horner, misfit
from laese.numerics.quadrature import (
    LOG_ZERO,
    TO_RUNNING,
    UNIT_NODES,
    UNIT_WEIGHTS,
    Grid,
    RunningIntegral,
    roughness,
)
from laese.numerics.tabulated import Column, TabulatedChain

_ENDS_AND_NODES = (1 - np.cos(np.linspace(0, np.pi, 9))) / 2


class OrderedCdf:
    """For plain ordering, at O(d**2) a point and panel, with no subtraction to lose digits in.

    Sweep along the line. State k holds the weight of having placed k columns so far, as a share of
    what it would be at the panel's end without caps. Passing c_i empties the states below i.
    """

    def __init__(self, chain: TabulatedChain) -> None:
        grid, d = chain.grid, len(chain.factors)
        placed = [RunningIntegral(grid.widths, one.arriving).log_at_edges for one in chain.columns]
        scales = np.array([np.zeros(grid.panels + 1), *placed])
        self._carry = np.exp(scales[:, :-1] - scales[:, 1:])
        self._final = np.exp(np.minimum(scales[-1, 1:] - chain.psi, 0))
        log_rates = np.array([column.log_factor for column in chain.columns])
        log_rates += (np.log(grid.widths) - np.diff(scales[:, 1:], axis=0))[..., None]
        log_rates[(scales[1:, 1:] < LOG_ZERO / 2) | (log_rates.min(axis=2) < LOG_ZERO / 2)] = -1e3
        self._log_rates = [Piecewise.through(grid, values) for values in log_rates]
        panel = np.repeat(np.arange(grid.panels), d + 1)
        states = np.tile(np.eye(d + 1), grid.panels) * self._carry[:, panel]
        self._advance(states, 0, panel, np.zeros(len(panel)), np.ones(len(panel)))
        self._across = states.reshape(d + 1, grid.panels, d + 1).swapaxes(0, 1).copy()

    def __call__(self, caps: Array) -> Array:
        """`caps` is (n, d), increasing along each row, and within the grid."""
        states = np.zeros((caps.shape[1] + 1, len(caps)))
        states[0] = 1
        here, t = np.zeros(len(caps), dtype=np.intp), np.zeros(len(caps))
        for i, cap in enumerate(caps.T):
            there, stop = self._log_rates[0].locate(cap)
            leaves = there > here
            self._advance(states, i, here, t, np.where(leaves, 1, stop))
            for panel in range(here.min() + 1, there.max()):
                crossing = np.flatnonzero((here < panel) & (panel < there))
                states[i:, crossing] = self._across[panel, i:, i:] @ states[i:, crossing]
            states *= np.where(leaves, self._carry[:, there], 1)
            self._advance(states, i, there, np.where(leaves, 0, stop), stop)
            here, t = there, stop
        shares: Array = states[-1] * self._final[here]
        return shares

    def _advance(
        self, states: Array, first: int, panel: Indices, start: Array, stop: Array
    ) -> None:
        """Move the states from `first` up, in place, over a part of each point's panel."""
        t = start + (stop - start) * UNIT_NODES[:, None]
        at_nodes = states[first]
        for k in range(first, len(states) - 1):
            log_rates = horner(self._log_rates[k].coefficients.take(panel, axis=1), t)
            flow = np.exp(clipped(log_rates, -700, 600)) * (at_nodes * (stop - start))
            at_nodes = clipped(states[k + 1] + TO_RUNNING.T @ flow, 0, 2)
            states[k + 1] = np.minimum(states[k + 1] + UNIT_WEIGHTS @ flow, 2)


class LinkedCdf:
    """For any links, one point at a time: a cap makes features as narrow as the gaps.

    Below c_1 no cap bites, so the messages there are the chain's own. Above it they are made anew,
    on panels that follow the gaps from each cap.
    """

    def __init__(self, chain: TabulatedChain, last: Column) -> None:
        self._chain = chain
        self._last = Cumulative(last.grid, last.arriving)
        self._arriving = [column.held(column.arriving, 1e-13) for column in chain.columns]
        self._leaving = [
            Piecewise(column.grid.edges, column.log_backward.max(axis=1)[None] - chain.psi)
            for column in chain.columns
        ]

    def __call__(self, caps: Array) -> Array:
        shares = np.exp(self._last.log_at(caps[:, 0]))
        panels = self._leaving[0].piece_of(caps[:, 0])
        for panel in np.unique(panels):
            shares[panels == panel] += self._together(caps[panels == panel])
        return shares

    def _together(self, caps: Array) -> Array:
        """`_straddling` for each row. Many rows of two close caps are interpolated in the first.

        At a fixed gap between the caps the result is smooth, and each first cap serves all gaps.
        """
        first, link = caps[:, 0], self._chain.links[0]
        shares = np.full(len(caps), np.nan)
        if caps.shape[1] == 2 and len(caps) > 12 and isinstance(link, GapLink):
            nodes = first.min() + np.ptp(first) * _ENDS_AND_NODES
            tops = link.ruler.moved(nodes[:, None], link.ruler.gap(*caps.T))
            tops[:, caps[:, 1] >= self._chain.grid.edges[-1]] = np.inf
            known = np.array(
                [
                    self._straddling(np.array([x, y.max()]), y)
                    for x, y in zip(nodes, tops, strict=True)
                ]
            )
            scaled = 2 * (np.append(nodes, first) - nodes[0]) / (np.ptp(first) or 1) - 1
            terms = legendre.legvander(scaled, len(nodes) - 1)
            series = np.linalg.lstsq(terms[: len(nodes)], known)[0]
            smooth = np.abs(series[-2:]).sum(axis=0) < 1e-7  # the error is a tenth of that
            shares[smooth] = np.einsum("ij,ji->i", terms[len(nodes) :], series)[smooth].clip(0)
            early = first < nodes.mean()
            for half in (~smooth & early, ~smooth & ~early):
                if half.any() and half.sum() < len(caps):
                    shares[half] = self._together(caps[half])
        for row in np.flatnonzero(np.isnan(shares)):
            shares[row] = self._straddling(caps[row], caps[row, -1:])[0]
        return shares

    def _straddling(self, caps: Array, tops: Array) -> Array:
        """The mass within the caps whose last column lies between the first cap and each top."""
        for i, table in enumerate(self._arriving):
            low = max(table.edges[0], caps[0] if i == len(caps) - 1 else -np.inf)
            high = min(table.edges[-1], caps[i])
            if low >= high:
                return np.zeros(len(tops))
            cuts = [table.edges, caps]
            if i == 0:
                grid = Grid(np.unique(table.edges.clip(low, high)))
                values = table.on(grid)
                continue
            if isinstance(link := self._chain.links[i - 1], GapLink):
                cuts.append(link.ruler.moved(grid.edges[-1], link.shape.edges))
            message = partial(self._message, i, caps[0], grid, values)
            grid = Grid(np.unique(np.concatenate(cuts).clip(low, high)))
            grid, values = refined(message, grid, partial(self._parts, i))
        last = Cumulative(grid, values)
        return np.exp(last.log_at(tops) + last.log_total - self._chain.psi)

    def _message(self, i: int, first_cap: float, grid: Grid, before: Array, y: Array) -> Array:
        """log A_i p_i at the points y, from the capped weight of the column before."""
        link, values, above = self._chain.links[i - 1], self._arriving[i](y), y > first_cap
        if isinstance(link, GapLink):
            passed = link.integrate(Piecewise.through_logs(grid, before), y[above], -1)
        else:
            integral = Cumulative(grid, before)
            passed = integral.log_at(y[above]) + integral.log_total
        values[above] = passed + self._chain.factors[i].table(y[above])
        return values

    def _parts(self, i: int, grid: Grid, values: Array) -> Indices:
        log_masses = values.max(axis=1) + np.log(grid.widths) + self._leaving[i](grid.nodes[:, 0])
        rough = roughness(values)
        if i < len(self._chain.links):
            rough = np.maximum(rough, 10 * np.minimum(misfit(values), 1))
        return np.where(rough * np.exp(np.minimum(log_masses, 0)) > 2e-5, 3, 1)
