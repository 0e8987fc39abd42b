"""Conditional Kendall's tau, against a count of pairs, and its level and power."""

import itertools

import numpy as np
import pytest
from truncation_examples import late_entry, windowed

import laese
from laese.numerics.concordance import concordance, ordered_concordance


def slow_tau(x, low, high, event, limit):
    signs = [
        np.sign(limit[j] - limit[i])
        for i, j in itertools.permutations(range(len(x)), 2)
        if event[i] and max(low[i], low[j]) < x[i] < x[j] < min(high[i], high[j])
    ]
    return np.sum(signs) / np.count_nonzero(signs)


def rows_of(x, low, high, event=True):
    return np.array(np.broadcast_arrays(x, np.where(event, x, np.inf), low, high))


def test_tau_counts_the_comparable_pairs():
    x, (low, high) = windowed(300, "double")
    high = high + np.random.default_rng(0).random(len(x))
    found = concordance(rows_of(x, low, high), np.ones(len(x)))
    event = np.ones(len(x), bool)
    assert found.taus == pytest.approx([slow_tau(x, low, high, event, end) for end in (low, high)])

    exits, entry, event = late_entry(200)
    found = concordance(rows_of(exits, entry, np.inf, event), np.ones(len(exits)))
    assert found.taus[0] == pytest.approx(slow_tau(exits, entry, np.inf + exits, event, entry))
    assert np.isnan(found.taus[1])


def test_counts_equal_repeats():
    x, (low, high) = windowed(100, "left")
    counts = np.random.default_rng(0).integers(1, 4, len(x))
    rows = rows_of(x, low, high)
    repeated = concordance(np.repeat(rows, counts, axis=1), np.ones(counts.sum()))
    assert concordance(rows, counts * 1.0).pvalue == pytest.approx(repeated.pvalue)


@pytest.mark.parametrize("step", [1e-9, 0.5])
@pytest.mark.parametrize("kind", ["left", "right", "double"])
def test_the_level_holds_with_and_without_rounding(kind, step):
    rejected = 0
    for seed in range(400):
        x, window = windowed(250, kind, seed)
        rows = np.round(rows_of(x, *window) / step)
        rejected += concordance(rows, np.ones(len(x))).pvalue < 0.05
    assert 8 <= rejected <= 33  # three standard errors around 20


def timed_from_entry(design, n, seed, slope=0.0):
    """The arguments for rows whose follow-up or visits start at their entry."""
    rng = np.random.default_rng(seed)
    entry = rng.uniform(50, 90, n)
    x = 85 * rng.weibull(6, n) + slope * (entry - 70)
    high = entry + (10 if design == "high limit" else np.inf)
    x, entry, high = np.array([x, entry, high])[:, (entry < x) & (x < high)]
    if design == "visits":
        last = entry + np.minimum(np.floor(x - entry), 5)
        until = np.where(x > entry + 5, np.inf, last + 1)
        return {"value": last, "until": until, "window": (entry, None)}
    stop = entry + rng.uniform(0, 20 if design == "long" else 3, len(x))
    exits = np.minimum(x, stop)
    if design == "whole years":
        exits, entry = exits.round(), entry.round()
    return {"value": exits, "event": x <= stop, "window": (entry, high)}


@pytest.mark.parametrize("n", [2500, 150_000])
@pytest.mark.parametrize("design", ["short", "whole years", "visits", "high limit"])
def test_censoring_that_is_timed_from_entry_is_no_dependence(design, n):
    laws = [laese.fit_truncated(**timed_from_entry(design, n, seed)) for seed in range(3)]
    assert min(law.independence.pvalue for law in laws) > 0.05


def test_dependence_still_shows_through_bins_and_censoring():
    law = laese.fit_truncated(**timed_from_entry("long", 150_000, 0, slope=0.2))
    assert law.independence.bins
    assert law.independence.pvalue < 0.001


def test_binning_keeps_tau_and_is_stated():
    rng = np.random.default_rng(0)
    lower, upper = rng.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]], 2500).T
    lower, upper = lower[lower < upper], upper[lower < upper]
    exact = ordered_concordance(lower, upper, np.ones(len(lower)), most_rows=2500)
    binned = ordered_concordance(lower, upper, np.ones(len(lower)), most_rows=1000)
    assert exact.bins == 0 < binned.bins
    assert binned.taus[1] == pytest.approx(exact.taus[1], abs=0.03)
    assert binned.pvalue < 1e-6


def test_the_verdict_is_in_the_summary_in_words():
    rng = np.random.default_rng(0)
    entry = rng.uniform(0, 3, 1000)
    x = rng.gamma(3, size=1000) + 0.9 * entry
    law = laese.fit_truncated(x[x > entry], window=(entry[x > entry], None), name="age")
    assert law.independence.statistic > 0.1
    assert law.independence.pvalue < 0.001
    assert "Independence is rejected: age tends to be larger" in str(law)


def test_the_verdict_owns_up_to_little_power_or_none():
    x, window = windowed(500, "double")
    assert "little power" in laese.fit_truncated(x, window=window).independence.verdict
    constant = laese.fit_truncated(x, window=(None, 20)).independence
    assert np.isnan(constant.statistic)
    assert not constant.rejected
    assert "same window" in constant.verdict
