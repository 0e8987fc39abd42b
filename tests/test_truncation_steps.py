"""The step estimates, against slow twins and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats
from truncation_examples import late_entry, windowed

import laese


def slow_product_limit(exits, entry, event, t):
    survival = 1.0
    for point in np.unique(exits[event & (exits <= t)]):
        at_risk = (entry < point) & (exits >= point)
        survival *= 1 - np.sum(at_risk & event & (exits == point)) / max(at_risk.sum(), 1)
    return survival


def likeliest_cdf(points, in_seen, in_window):
    """Maximise the likelihood over masses at `points`, by a general optimiser."""

    def loss(masses):
        seen, window = in_seen @ masses, in_window @ masses
        slope = (1 / window) @ in_window - (1 / seen) @ in_seen
        return np.log(window / seen).sum(), slope

    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 5000}
    bounds = [(1e-12, None)] * len(points)
    start = np.ones(len(points))
    masses = optimize.minimize(loss, start, jac=True, bounds=bounds, options=options).x
    return np.cumsum(masses) / masses.sum()


@pytest.mark.parametrize("decimals", [12, 1])
def test_late_entry_is_the_strict_product_limit(decimals):
    exits, entry, event = late_entry(300)
    exits, entry = exits.round(decimals), entry.round(decimals)
    step = laese.fit_truncated(exits, window=(entry, None), event=event).empirical
    t = np.linspace(0, 5, 26)
    assert step.method == "product-limit"
    assert step.sf(t) == pytest.approx(
        [slow_product_limit(exits, entry, event, x + 1e-9) for x in t]
    )


def test_closed_limits_keep_the_rows_that_tie():
    arguments = {"value": [1, 2, 2, 3], "window": ([0, 0, 2, 0], None)}
    assert laese.fit_truncated(**arguments).empirical.sf(2) == pytest.approx(2 / 3 * 1 / 2)
    inclusive = laese.fit_truncated(**arguments, closed="both").empirical
    assert inclusive.sf(2) == pytest.approx(2 / 3 * 1 / 3)


def test_without_windows_it_is_scipys_kaplan_meier():
    exits, _, event = late_entry(200)
    step = laese.fit_truncated(exits, event=event).empirical
    theirs = stats.ecdf(stats.CensoredData.right_censored(exits, ~event)).cdf
    assert step.cdf(theirs.quantiles) == pytest.approx(theirs.probabilities)


@pytest.mark.parametrize(
    ("kind", "method"), [("right", "Lynden-Bell"), ("double", "Efron-Petrosian")]
)
def test_exact_values_get_the_likeliest_masses(kind, method):
    x, (low, high) = windowed(150, kind)
    step = laese.fit_truncated(x, window=(low, high)).empirical
    points = np.sort(x)
    in_window = (low[:, None] <= points) & (points <= high[:, None])
    assert (step.method, step.problem) == (method, None)
    expected = likeliest_cdf(points, x[:, None] == points, in_window)
    assert step.cdf(points) == pytest.approx(expected, abs=1e-5)


def test_intervals_get_the_likeliest_masses():
    x, (low, high) = windowed(300, "double")
    rng = np.random.default_rng(1)
    start, stop = np.floor(x) - rng.integers(0, 2, len(x)), np.ceil(x)
    low, high = np.floor(low), np.ceil(high)
    step = laese.fit_truncated(start, until=stop, window=(low, high)).empirical
    points = np.arange(0.5, stop.max())
    in_window = (low[:, None] < points) & (points < high[:, None])
    in_seen = (start[:, None] < points) & (points < stop[:, None]) & in_window
    assert step.method == "Turnbull"
    assert step.cdf(points + 0.5) == pytest.approx(
        likeliest_cdf(points, in_seen, in_window), abs=1e-4
    )


@pytest.mark.parametrize("n", [300, 20_000])
def test_current_status_data_give_the_isotonic_regression(n):
    rng = np.random.default_rng(2)
    visit = np.sort(rng.uniform(0, 3, n))
    failed = rng.exponential(size=n) < visit
    law = laese.fit_truncated(np.where(failed, 0, visit), until=np.where(failed, visit, np.inf))
    expected = optimize.isotonic_regression(failed * 1.0).x
    inner = expected < 1
    assert law.empirical.cdf(visit[inner]) == pytest.approx(expected[inner], abs=1e-6)
    assert law.empirical.problem is None


def test_a_collapse_is_named_and_given_recovers_from_it():
    exits, entry, event = late_entry(200)
    law = laese.fit_truncated(
        np.append(exits + 5, 0.5),
        window=(np.append(entry + 5, 0.1), None),
        event=np.append(event, 1),
    )
    assert "collapses at 0.5" in law.empirical.problem
    assert law.empirical.sf(6) == 0
    later = law.empirical.given(low=5.5)
    assert later.problem is None
    ratio = slow_product_limit(exits, entry, event, 2) / slow_product_limit(
        exits, entry, event, 0.5
    )
    assert later.sf(7) == pytest.approx(ratio)


def test_windows_that_never_meet_leave_no_estimate():
    x = np.array([1.0, 2.2, 2.5, 11.1, 12.0, 12.7])
    low = np.repeat([0, 10], 3)
    step = laese.fit_truncated(x, window=(low, low + 3)).empirical
    assert "does not exist" in step.problem
    assert np.isnan([step.cdf(5), step.median()]).all()
    assert step.given(high=3).cdf([1, 2.2, 2.5]) == pytest.approx([1 / 3, 2 / 3, 1])


def test_a_window_that_holds_only_its_own_value_is_named():
    law = laese.fit_truncated([1.0, 2.0, 3.3], window=([0, 1.9, 0], [4, 2.1, 4]))
    assert "the rows at 2 hold no other value" in law.empirical.problem


def test_censored_mass_has_no_place():
    step = laese.fit_truncated([1, 2, 3.5, 4.2], event=[1, 1, 0, 0]).empirical
    assert step.sf([4.2, np.inf]) == pytest.approx([0.5, 0])
    assert np.isnan([step.sf(4.3), step.ppf(0.6), step.given(high=5).cdf(1)]).all()
    assert step.given(high=4.2).cdf(1) == pytest.approx(0.5)
    below = laese.fit_truncated([-np.inf, -np.inf, 2, 3.5], until=[1, 1, 2, 3.5]).empirical
    assert below.cdf([1, 2]) == pytest.approx([0.5, 0.75])
    assert np.isnan([below.cdf(0.9), below.ppf(0.4)]).all()
    assert below.given(low=1).cdf(2) == pytest.approx(0.5)


def test_the_numbers_at_risk():
    late = laese.fit_truncated([2, 3, 5], window=([0, 1, 2], None))
    assert late.at_risk([0.5, 2, 2.5, 4, 6]).tolist() == [1, 2, 2, 1, 0]
    early = laese.fit_truncated([1, 2, 4], window=(None, [2, 5, 6]))
    assert early.at_risk([1, 2, 3, 5.5]).tolist() == [1, 2, 1, 1]
