"""The inputs and peers of speed.py. A peer is imported on use, so that a missing one is skipped."""

import importlib
import os
import shutil
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from random_laws import random_law
from scipy import stats
from speed_timing import Skipped, attempt
from truncated_laws import FRESH_LAWS, draw

import laese

YARDSTICK = Path(__file__).resolve().parents[2] / "shared" / "yardstick"
SEED = 271_828
FORMS = ("product form", "linked", "rounded")
BETAS = ((2, 5), (4, 2))  # the marginals of the maximum-entropy law
REAL_PAIRS = (
    "Chicago low, high",
    "five cities low, high",
    "diamonds least, greatest axis",
    "ten miles net, gun time",
)


def simulate(form, n, d=2, seed=SEED):
    """Ordered rows (n, d) in [0, 1]."""
    rng = np.random.default_rng(seed)
    if form == "product form":
        return random_law(SEED, d, "wide", bounded=True).sample(n, rng)
    if form == "rounded":
        return simulate("product form", n, d, seed).round(2)
    # Each step takes a share of the room that is left, so the gap shrinks as the level rises.
    room = [rng.beta(4, 3, n), *rng.beta(20 * d, 6, (d - 1, n))]
    return 1 - np.cumprod(np.column_stack(room), axis=1)


rows = cache(simulate)


def narrow_gaps(n):
    rng = np.random.default_rng(SEED)
    return np.cumsum(np.column_stack([rng.normal(50, 10, n), rng.gamma(3, 0.02, n)]), axis=1)


def real_pair(name, n):
    from dependence import real_sets

    x = {label: x for label, x, _ in real_sets()}[name]
    return np.random.default_rng(SEED).permutation(x)[:n]


def into_unit_interval(x):
    return 0.05 + 0.9 * (x - x.min()) / np.ptp(x)


def truncated(kind, n, rounding=None, law=2, seed=SEED):
    """A sample of the fresh law with this index. Late entry comes with censoring."""
    censoring = "follow-up" if kind == "left" else None
    rng = np.random.default_rng(seed)
    return draw(
        list(FRESH_LAWS.values())[law], kind, n, rng, censoring=censoring, rounding=rounding
    )


def late_entry(n):
    """The columns value, entry and event, drawn in parts to bound the memory."""
    parts = [truncated("left", min(n - start, 10**6), seed=start) for start in range(0, n, 10**6)]
    return np.hstack([(part.value, part.low, part.event) for part in parts])


def import_peers():
    """Beforehand, or a slow peer's only run would be charged with its import."""
    for module in ("sklearn.mixture", "KDEpy", "lifelines", "pandas", "surpyval"):
        attempt(partial(importlib.import_module, module))


def yardstick(module):
    if not YARDSTICK.is_dir():
        raise Skipped("no ../shared")
    if str(YARDSTICK) not in sys.path:
        sys.path.append(str(YARDSTICK))
    return importlib.import_module(module)


def yardstick_samples(n):
    """One sample of each reference law with two columns."""
    laws = yardstick("laws")
    pairs = {name: parts for name, parts in laws.FACTORS.items() if len(parts) == 2}
    return [laws.Law(parts).sample(n, laws.stream(name, n, 0)) for name, parts in pairs.items()]


def mixture(x):
    yardstick("peers").mixture(x)


def ssden_clock(x):
    """R's own time for the successful fit alone. It is run once."""

    @cache
    def seconds():
        if not shutil.which(os.environ.get("RSCRIPT", "Rscript")):
            raise Skipped("no Rscript on PATH or in $RSCRIPT")
        return yardstick("peers").ssden(x).fit_seconds

    return seconds


def histograms(x):
    for column in x.T:
        np.histogram(column)


def fft_kde(x):
    from KDEpy import FFTKDE

    FFTKDE(bw=0.02).fit(x).evaluate()


def fit_in_dask(x):
    import dask.array as da

    laese.fit(da.from_array(x, (len(x) // 10, -1), name=False), bounds=(0, 1))


def estimate(x):
    from laese.sklearn import OrderedDensityEstimator

    OrderedDensityEstimator(bounds=(0, 1)).fit(x)


def beta_marginals():
    return [stats.beta(*shapes) for shapes in BETAS]


def maximum_entropy():
    import openturns as ot

    return ot.MaximumEntropyOrderStatisticsDistribution([ot.Beta(*ab, 0, 1) for ab in BETAS])


def kaplan_meier(sample):
    from lifelines import KaplanMeierFitter

    KaplanMeierFitter().fit(sample.value, sample.event, entry=sample.low)


def read_csv(path):
    import pandas as pd

    pd.read_csv(path)


def write_table(path, x, names=("low", "high")):
    import polars as pl

    frame = pl.DataFrame(x, schema=list(names), orient="row")
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return path
