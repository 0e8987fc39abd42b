"""The smooth fit of the law behind truncated rows."""

from dataclasses import dataclass, replace

import numpy as np

from laese.fitting.series import Series
from laese.laws.univariate import Univariate
from laese.numerics.arrays import Array, Indices
from laese.numerics.evidence import Quadratic
from laese.numerics.newton import Prior, maximise
from laese.numerics.quadrature import Grid
from laese.numerics.smoothness import Menu, Posterior, fit_smooth
from laese.truncation import shares
from laese.truncation.edges import regions_of
from laese.truncation.families import menu_with_families
from laese.truncation.layout import series_for
from laese.truncation.likelihood import Regions, Tabulation, WindowLikelihood
from laese.truncation.sample import Sample
from laese.truncation.spans import Spans, quantile

# A span this short, beside a panel and beside a quarter of a window, is as good as its midpoint.
_NARROW = 1 / 16
_GROUPS = 8  # of spans with two ends, times the root of the number of such windows
_MOST_GROUPS = 10_000
_FINEST = 200  # groups along a panel, past which they are halved no more
_MOST_ROWS = 1e9  # more are weighed as this many, since the solver can be no more precise

# A law with few coefficients has narrow bands even where the truth only resembles it. So the bands
# also take in a lenient fit, which presumes no shape: its covariance, and its squared distance.
_DOUBT, _DISTANCE = 0.15, 0.25


@dataclass(frozen=True, eq=False)
class Fit:
    """`law` spreads any censored mass beyond an end evenly, over a stretch that means nothing.

    `shares` are those of `Regions.shared`, and `freedom` is the effective number of coefficients.
    """

    law: Univariate
    shares: tuple[float, ...]
    freedom: float
    converged: bool


def fit_latent(sample: Sample, dependent: bool) -> Fit:
    """Fit the law on every stretch that a window reaches, which may go past the condition.

    `dependent` says whether the test of independence rejects.
    """
    regions = regions_of(sample)
    series = series_for(sample, regions)
    start, own = _start(series, regions.weighed(min(1, _MOST_ROWS / sample.n))), slice(series.size)
    lenient = _lenient_fit(start, series)

    here = lenient.optimum.expansion
    information = here.information[own, own]
    pilot = Quadratic(information, here.gradient[own] + information @ here.theta[own])
    menus = [menu_with_families(series, pilot if sample.unfinished[1] else None)]
    sums = start.sums.copy()
    for i in range(series.size, len(sums)):
        precision, pull = shares.sharpened(lenient.theta[i], lenient.covariance[i, i], dependent)
        menus.append(Menu.fixed(np.array([[precision**-0.5]])))
        sums[i] += pull
    posterior = fit_smooth(replace(here, sums=sums), menus)

    roots = (posterior.root, *_lenient_errors(lenient, posterior))
    weights = np.sqrt([1 - _DOUBT, _DOUBT, _DISTANCE])
    root = np.hstack([weight * root[own] for weight, root in zip(weights, roots, strict=True)])
    law = Univariate(
        series.log_factor(posterior.theta[own]),
        (series.extent.low.bound, series.extent.high.bound),
        series.basis @ np.asarray(np.linalg.qr(root.T, mode="r"), float).T,
        sample.axis.label,
    )
    fitted_shares = tuple(np.exp(posterior.theta[series.size :]).tolist())
    return Fit(law, fitted_shares, posterior.freedom, posterior.optimum.converged)


def _lenient_fit(start: WindowLikelihood, series: Series) -> Posterior[WindowLikelihood]:
    (precision, pull), own = shares.BROAD, slice(series.size)
    sizes, axes = np.linalg.eigh(series.menu.opening)
    root, sums = np.eye(len(start.theta)) / np.sqrt(precision), start.sums.copy()
    root[own, own] = axes * np.sqrt(np.maximum(sizes, 1e-12 * sizes.max()))
    sums[series.size :] += pull  # a prior's mean is a linear term
    prior = Prior(root, np.ones(len(root)))
    return Posterior(maximise(replace(start, sums=sums), prior, tolerance=1), prior)


def _lenient_errors(
    lenient: Posterior[WindowLikelihood], posterior: Posterior[WindowLikelihood]
) -> tuple[Array, Array]:
    """The root of the lenient covariance, and the way to the lenient mode, as seen from the fit.

    Bands are linear about the fit. Where the data give a stretch's mass but not its shape, errors
    that were linearised about any other point would seem to change that mass.
    """
    here = replace(posterior.optimum.expansion, sums=lenient.optimum.expansion.sums)
    root = lenient.prior.root
    near = Posterior(replace(lenient.optimum, expansion=here), lenient.prior)
    gradient = here.gradient - np.linalg.solve(root.T, np.linalg.solve(root, here.theta))
    return near.root, near.covariance @ gradient[:, None]


def _start(series: Series, regions: Regions) -> WindowLikelihood:
    grid, spans = Grid(series.edges), regions.spans
    first, last = np.clip([spans.first, spans.last], grid.edges[0], grid.edges[-1])
    middle, seen = first + (last - first) / 2, spans.counts > 0
    lengths = _in_panels(last, grid) - _in_panels(first, grid)
    usual_window = quantile(lengths[~seen], -spans.counts[~seen], 0.5)
    narrow = seen & (lengths <= _NARROW * min(1, usual_window / 4))
    for cells in regions.shared:
        narrow &= cells.exact
    sums = np.append(series.sums(middle[narrow], spans.counts[narrow]), regions.ties)
    bounded = seen & np.isfinite(spans.last - spans.first)
    theta = np.zeros(len(sums))
    theta[: series.size] = series.histogram(series.sums(middle[bounded], spans.counts[bounded]))
    table = Tabulation(series, _merged(regions[~narrow], grid), _cut_at_cells(grid, regions))
    start = WindowLikelihood(theta, sums, table)
    return start.refined() or start.at(0 * theta)


def _cut_at_cells(grid: Grid, regions: Regions) -> Grid:
    """With edges between the rounding cells, in the panels that span only a few of them."""
    starts = grid.edges[:-1][grid.widths < 3 * regions.step]
    places = np.ceil((starts - regions.origin) / regions.step - 0.5)[:, None] + np.arange(-1, 3)
    cuts = regions.origin + (np.unique(places) + 0.5) * regions.step
    nearest = np.abs(cuts[:, None] - grid.edges).min(axis=1)
    wanted = (cuts > grid.edges[0]) & (cuts < grid.edges[-1]) & (nearest > 1e-7 * regions.step)
    return Grid(np.union1d(grid.edges, cuts[wanted]))


def _merged(regions: Regions, grid: Grid) -> Regions:
    """With the spans that the grid can hardly tell apart merged at their centroid.

    That errs by the square of a group's extent, which matters more as the rows grow many and their
    windows narrow. But narrow windows fill few groups, so these are as fine as their number allows,
    and each becomes two halves that keep its spread.
    """
    counts, parts = regions.spans.counts, [regions.spans, *regions.shared]
    least, greatest = grid.edges[0] - regions.step, grid.edges[-1] + regions.step
    ends = np.clip(np.vstack([[part.first, part.last] for part in parts]), least, greatest)
    two_sided = (ends[0] > least) & (ends[1] < greatest)
    places = _in_panels(ends[:2], grid)

    def keys(fineness: int) -> Array:
        first, last = places * np.where(two_sided, fineness, 6)
        found: Array = np.floor(first) * 1e6 + np.ceil(last)
        for mark in (two_sided, counts > 0, *(cells.exact for cells in regions.shared)):
            found = 2 * found + mark
        return found

    windows = -counts[two_sided & (counts < 0)].sum()
    fineness, most = 3, min(_GROUPS * np.sqrt(windows), _MOST_GROUPS)
    while fineness < _FINEST and len(np.unique(keys(2 * fineness)[two_sided])) < most:
        fineness *= 2
    _, leaders, groups = np.unique(keys(fineness), return_index=True, return_inverse=True)
    totals = np.bincount(groups, counts).astype(float)
    offsets = (ends - ends[:, leaders[groups]]) * counts
    centroids = ends[:, leaders] + np.array([np.bincount(groups, row) for row in offsets]) / totals
    deviations = (ends[:2] - centroids[:2, groups]) * two_sided
    shifts = _shifts(deviations, counts / totals[groups], groups)
    halved = shifts > 0
    totals = np.append(totals / (1 + halved), totals[halved] / 2)
    centroids = np.hstack([centroids - shifts, (centroids + shifts)[:, halved]])
    spans, *shared = (Spans(a, b, totals) for a, b in centroids.reshape(len(parts), 2, -1))
    return replace(regions, spans=spans, shared=shared)


def _shifts(deviations: Array, weights: Array, groups: Indices) -> Array:
    """The standard deviation of each group's midpoints, as far as its ends have room to move."""
    shifts: Array = np.sqrt(np.bincount(groups, weights * deviations.mean(axis=0) ** 2))
    for outwards in (*deviations, *-deviations):
        room = np.zeros(len(shifts))
        np.maximum.at(room, groups, outwards)
        shifts = np.minimum(shifts, room)
    return shifts


def _in_panels(points: Array, grid: Grid) -> Array:
    return np.interp(points, grid.edges, np.arange(grid.panels + 1))
