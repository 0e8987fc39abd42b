"""The smooth latent law, against the laws that the samples were drawn from."""

import json
import pickle

import numpy as np
import pytest
from scipy import integrate, stats
from truncation_examples import WEIBULL, cdf_error, late_entry, windowed

import laese
from laese.truncation.edges import regions_of
from laese.truncation.latent import _start
from laese.truncation.layout import series_for

KINDS = ["left", "right", "double"]
LIFE = stats.weibull_min(6, scale=85)


@pytest.fixture(scope="module")
def law():
    x, window = windowed(1500, "right")
    return laese.fit_truncated(x, window=window, name="delay", unit="days")


@pytest.fixture(scope="module")
def censored():
    """92% of the rows outlive the study."""
    x, end = WEIBULL.rvs(2000, random_state=0), WEIBULL.ppf(0.08)
    return laese.fit_truncated(np.minimum(x, end), event=x < end, window=(0, None))


@pytest.mark.parametrize("true", [WEIBULL, stats.triang(0.2, scale=6), stats.gamma(0.6, scale=3)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_bias_of_truncation_is_removed(kind, true):
    x, window = windowed(30_000, kind, true=true)
    law = laese.fit_truncated(x, window=window)
    assert law.fit.converged
    assert cdf_error(law.given(low=0.1), true) < 0.025


@pytest.mark.parametrize("resolution", [0, 0.1])
def test_the_gradient_and_information_are_those_of_the_value(resolution):
    exits, entry, event = late_entry(300)
    window = (entry.round(1), None)
    sample = laese.fit_truncated(
        exits.round(1), window=window, event=event, resolution=resolution
    ).sample
    regions = regions_of(sample)
    here = _start(series_for(sample, regions), regions)
    move = 1e-5 * np.random.default_rng(0).normal(size=len(here.theta))
    ahead, behind = here.at(here.theta + move), here.at(here.theta - move)
    assert len(regions.shared) == bool(resolution)
    assert (ahead.value - behind.value) / 2 == pytest.approx(here.gradient @ move, rel=1e-5)
    # For rounded rows the information leaves out the shape within a cell.
    bend = pytest.approx(here.information @ move, abs=1e-5 if resolution else 1e-9)
    assert (behind.gradient - ahead.gradient) / 2 == bend


@pytest.mark.parametrize("censoring", ["right", "left", "intervals", "current status"])
def test_every_censoring_gives_the_law(censoring):
    x, window = windowed(20_000, "left")
    visit = window[0] + np.random.default_rng(1).exponential(2, len(x))
    arguments = {
        "right": {"value": np.minimum(x, visit), "event": x <= visit},
        "left": {"value": np.where(x < 1, -np.inf, x), "until": np.maximum(x, 1)},
        "intervals": {"value": np.floor(x), "until": np.ceil(x)},
        "current status": {
            "value": np.where(x < visit, 0, visit),
            "until": np.where(x < visit, visit, np.inf),
        },
    }
    assert cdf_error(laese.fit_truncated(**arguments[censoring], window=window)) < 0.02


@pytest.mark.parametrize("censoring", ["none", "right", "intervals"])
@pytest.mark.parametrize(("convention", "share"), [("whole", 1.0), ("half", 0.5), ("none", None)])
def test_the_share_of_an_edge_cell_is_learnt(convention, share, censoring):
    rng, true = np.random.default_rng(0), stats.expon(scale=2)
    x, entry = true.rvs(100_000, random_state=rng), rng.uniform(0, 3, 100_000)
    stop = entry + rng.exponential(3, len(x)) if censoring == "right" else np.inf + x

    def rounded(times):
        return np.round(times * 4) / 4

    if convention != "half":
        x, entry, stop = rounded(x), rounded(entry), rounded(stop)
    seen = x > entry if convention == "none" else x >= entry
    value = until = rounded(np.minimum(x, stop))
    if censoring == "intervals":
        coarse, start = rng.random(len(x)) < 0.3, np.floor(x + 0.125) - 0.125
        value, until = np.where(coarse, start.clip(0), value), np.where(coarse, start + 1, value)
    law = laese.fit_truncated(
        value[seen], until=until[seen], window=(rounded(entry[seen]), None), event=(x <= stop)[seen]
    )
    assert law.fit.shares == (() if share is None else pytest.approx((share,), abs=0.05))
    assert cdf_error(law, true) < 0.012


@pytest.mark.parametrize("kind", ["fixed", "varied", "ratio"])
def test_narrow_windows_on_cells_keep_the_law(kind):
    rng, n = np.random.default_rng(1), 300_000
    true, low = stats.norm(50, 10), rng.uniform(25, 75, n)
    high = low + (2 if kind == "fixed" else rng.uniform(0, 4, n))
    if kind == "ratio":
        true, low = stats.lognorm(2), np.exp(rng.uniform(-6, 5, n))
        high = 2 * low
    x = true.ppf(rng.uniform(true.cdf(low), true.cdf(high))).clip(low, high)
    law = laese.fit_truncated(x, window=(low, high))
    (below, within), levels = true.cdf(law.condition), np.linspace(0.05, 0.95, 19)
    t = true.ppf(below + levels * (within - below))
    assert law.cdf(t) == pytest.approx(levels, abs=0.02)
    lower, upper = law.band("cdf", t)
    assert ((lower < levels) & (levels < upper) & (upper - lower < 0.07)).all()


def followed(longest, n):
    """Entry and exit ages, and events, where follow-up lasts up to `longest` years."""
    rng = np.random.default_rng(0)
    x, entry = LIFE.rvs(n, random_state=rng), rng.uniform(49.5, 90.5, n)
    x, entry = x[x > entry], entry[x > entry]
    stop = entry + rng.uniform(0, longest, len(x))
    return entry, np.minimum(x, stop), x <= stop


@pytest.mark.parametrize("longest", [1, 3, 6])
def test_short_follow_up_in_whole_years(longest):
    entry, exits, event = followed(longest, 1_000_000)
    law = laese.fit_truncated(exits.round(), window=(entry.round(), None), event=event)
    assert law.fit.shares == pytest.approx((0.5,), abs=0.03)
    assert law.median() == pytest.approx(
        LIFE.isf(LIFE.sf(50) / 2), abs=0.6 if longest == 1 else 0.3
    )


def test_one_wild_censored_row_leaves_the_bands_alone():
    entry, exits, event = followed(3, 300_000)
    usual = laese.fit_truncated(exits, window=(entry, None), event=event)
    exits[0], event[0] = 1e9, False
    wild = laese.fit_truncated(exits, window=(entry, None), event=event)
    assert np.ptp(wild.band("cdf", 80)) == pytest.approx(np.ptp(usual.band("cdf", 80)), rel=0.15)


def test_bands_are_no_narrower_than_the_solver_is_precise():
    true = stats.lognorm(0.8, scale=5)
    value, high = (grid.ravel() for grid in np.meshgrid(np.arange(41), np.arange(41)))
    counts = np.round(1e11 * (true.cdf(value + 0.5) - true.cdf(value - 0.5))) * (value <= high)
    law, t = laese.fit_truncated(value, window=(None, high), counts=counts), np.arange(1.5, 20)
    (lower, upper), cdf = law.band("cdf", t), true.cdf(t) / true.cdf(40)
    assert law.fit.converged
    assert ((lower < cdf) & (cdf < upper) & (upper - lower < 2e-4)).all()


@pytest.mark.parametrize("true", [stats.cauchy(), stats.lognorm(2.5)])
def test_current_status_data_with_long_tails(true):
    rng, levels = np.random.default_rng(1), np.array([0.2, 0.5, 0.7, 0.9])
    x, visit = true.rvs(4000, random_state=rng), true.ppf(rng.random(4000))
    start = np.where(x <= visit, true.support()[0], visit)
    law = laese.fit_truncated(start, until=np.where(x <= visit, visit, np.inf))
    assert law.cdf(true.ppf(levels)) == pytest.approx(levels, abs=0.04)


def test_a_stray_tie_does_not_open_a_strict_limit():
    rng, true = np.random.default_rng(0), stats.expon(scale=2)
    x, entry = (
        np.round(4 * np.array([true.rvs(5000, random_state=rng), rng.uniform(0, 3, 5000)])) / 4
    )
    seen = x > entry
    law = laese.fit_truncated(np.append(x[seen], 1), window=(np.append(entry[seen], 1), None))
    assert law.fit.shares[0] < 0.05


def test_all_routes_to_one_quantity_agree(law):
    t, (_, high) = np.array([0.5, 2.0, 4.0]), law.condition
    assert law.cdf(t) == pytest.approx([integrate.quad(law.pdf, 0, end)[0] for end in t])
    assert law.cdf(t) + law.sf(t) == pytest.approx(1)
    assert law.hazard(t) == pytest.approx(law.pdf(t) / law.sf(t))
    assert law.ppf(law.cdf(t)) == pytest.approx(t)
    assert law.isf(law.sf(t)) == pytest.approx(t)
    assert law.mean() == pytest.approx(integrate.quad(law.sf, 0, high)[0])
    assert law.cdf([-1, high, np.inf]) == pytest.approx([0, 1, 1])
    assert law.pdf([-1, high + 1]).tolist() == [0, 0]
    assert np.isnan(law.ppf(1.5))
    assert stats.kstest(law.rvs(2000, random_state=0), law.cdf).pvalue > 0.01


def test_given_is_the_conditional_law(law):
    part, (below, within) = law.given(low=1, high=4), law.cdf([1, 4])
    assert part.condition == part.identified_range == (1, 4)
    assert part.cdf(2.5) == pytest.approx((law.cdf(2.5) - below) / (within - below))
    assert part.total().estimate == pytest.approx(law.total().estimate * (within - below), rel=0.03)
    assert "given above 1 and at most 4 days" in part.summary()["headline"]
    assert law.given(high=1e9).condition == law.condition
    with pytest.raises(ValueError, match="say nothing about values above 50"):
        law.given(low=50)


def test_bounds_widen_nothing(law):
    x, window = windowed(1500, "right")
    wide = laese.fit_truncated(x, window=window, bounds=(0, 100))
    assert wide.identified_range == law.identified_range == (x.min(), x.max())
    assert wide.condition == (-np.inf, x.max())
    assert wide.median() == pytest.approx(law.median())


def test_what_is_not_identified_is_no_number(censored):
    end = censored.identified_range[1]
    assert censored.sf(end) == pytest.approx(0.92, abs=0.015)
    assert censored.pdf(end) == pytest.approx(WEIBULL.pdf(end), rel=0.3)
    beyond = [censored.sf(2 * end), censored.pdf(2 * end), censored.median()]
    assert np.isnan([*beyond, *censored.band("cdf", 2 * end), *censored.band("ppf", 0.5)]).all()
    assert censored.band("ppf", censored.cdf(0.99 * end))[1] == np.inf
    assert censored.summary()["median"] is None
    assert "The median of value is not reached" in str(censored)
    for method in (censored.mean, censored.var, censored.rvs):
        with pytest.raises(ValueError, match=r"given\(high="):
            method()
    with pytest.raises(ValueError, match="censored mass lies past"):
        censored.given(high=2 * end)
    assert censored.given(high=end).mean() == pytest.approx(
        WEIBULL.expect(ub=end, conditional=True), rel=0.05
    )


def test_rows_that_never_fail_are_not_squeezed_into_the_range():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(2000) < 0.4, np.inf, WEIBULL.rvs(2000, random_state=rng))
    stop = rng.uniform(0, 30, 2000)
    law = laese.fit_truncated(np.minimum(x, stop), event=x < stop)
    assert law.sf([3, 25]) == pytest.approx(0.4 + 0.6 * WEIBULL.sf([3, 25]), abs=0.03)


def test_mass_below_a_detection_limit_has_no_place():
    x = WEIBULL.rvs(1000, random_state=0)
    law = laese.fit_truncated(np.where(x < 1.5, -np.inf, x), until=np.maximum(x, 1.5))
    assert law.cdf(1.5) == pytest.approx(np.mean(x < 1.5), abs=0.01)
    assert np.isnan([law.cdf(1), law.ppf(0.1)]).all()
    with pytest.raises(ValueError, match=r"given\(low=1.5\)"):
        law.mean()


def test_bands_and_totals_cover():
    t, held = np.array([1.5, 2.5, 4.0]), []
    for seed in range(90):
        x, window = windowed(500, KINDS[seed % 3], seed)
        law = laese.fit_truncated(x, window=window)
        (below, within), total = WEIBULL.cdf(law.condition), law.total()
        cdf, pdf = (WEIBULL.cdf(t) - below) / (within - below), WEIBULL.pdf(t) / (within - below)
        truths = {"cdf": (t, cdf), "sf": (t, 1 - cdf), "pdf": (t, pdf), "ppf": (cdf, t)}
        truths["hazard"] = (t, pdf / (1 - cdf))
        bands = [(*law.band(kind, at), true) for kind, (at, true) in truths.items()]
        shares = [np.mean((lower <= true) & (true <= upper)) for lower, upper, true in bands]
        held.append([*shares, total.lower <= 500 * (within - below) <= total.upper])
    assert np.mean(held, axis=0).min() > 0.9
    assert np.mean(held) < 0.99


@pytest.mark.parametrize("window", [(0, None), (None, 1e6), (-1e6, 1e6), (-np.inf, np.inf)])
def test_limits_that_exclude_nobody_change_nothing(window):
    x = WEIBULL.rvs(300, random_state=0)
    law, plain = laese.fit_truncated(x, window=window), laese.fit_truncated(x)
    assert law.cdf(x) == pytest.approx(plain.cdf(x), abs=1e-3)
    assert law.empirical.cdf(x) == pytest.approx(stats.rankdata(x) / 300)
    assert law.total().estimate == law.total().upper == 300


def test_a_constant_limit_is_the_condition():
    x = WEIBULL.rvs(3000, random_state=0)
    law = laese.fit_truncated(x[(x > 1) & (x < 3)], window=(1, 3))
    assert law.condition == (1, 3)
    assert cdf_error(law) < 0.02


def test_rows_with_no_limit_lift_the_condition():
    x, (_, high) = windowed(3000, "right")
    free = WEIBULL.rvs(300, random_state=1)
    law = laese.fit_truncated(np.append(x, free), window=(None, np.append(high, free + np.inf)))
    assert law.condition == (-np.inf, np.inf)
    assert cdf_error(law) < 0.03


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-9, 0), (1e12, 0), (12, 800), (1, 1.7e9), (1, -50)]
)
def test_units_and_origin_do_not_matter(scale, shift):
    exits, entry, event = late_entry(3000)
    law = laese.fit_truncated(
        scale * exits + shift, window=(scale * entry + shift, None), event=event
    )
    plain = laese.fit_truncated(exits, window=(entry, None), event=event)
    t = np.linspace(0.5, 6, 12)
    # A shift hides where zero is, which the fit may otherwise use.
    assert law.cdf(scale * t + shift) == pytest.approx(plain.cdf(t), abs=0.02 if shift else 1e-4)


def test_counts_equal_repeats_in_any_order():
    exits, entry, event = late_entry(200)
    counts = np.random.default_rng(0).integers(0, 3, len(exits))
    law = laese.fit_truncated(exits, window=(entry, None), event=event, counts=counts)
    rows = np.random.default_rng(1).permutation(np.repeat(np.arange(len(exits)), counts))
    repeated = laese.fit_truncated(exits[rows], window=(entry[rows], None), event=event[rows])
    assert law.summary() == repeated.summary()


def test_counts_in_the_millions():
    edges = np.arange(41) / 5
    counts = np.round(1e8 * np.diff(WEIBULL.cdf(edges)))
    law = laese.fit_truncated(edges[:-1], until=edges[1:], counts=counts, window=(None, 8))
    assert law.fit.converged
    assert cdf_error(law) < 1e-3


def test_coarse_cells_with_huge_counts_grow_no_wiggles():
    true = stats.weibull_min(0.85, scale=3)
    value, high = (grid.ravel() for grid in np.meshgrid(np.arange(0, 48, 2), np.arange(0, 28, 2)))
    means = 1e7 * (true.cdf(value + 1) - true.cdf(value - 1)) * (value <= high)
    law = laese.fit_truncated(
        value, window=(None, high), counts=np.random.default_rng(0).poisson(means)
    )
    assert law.fit.converged
    assert cdf_error(law, true) < 0.005


def test_one_event_gives_a_wide_answer():
    law = laese.fit_truncated([1.3] + [5] * 50, event=[1] + [0] * 50)
    lower, upper = law.band("cdf", 5)
    assert lower < 0.005 < 0.01 < law.cdf(5) < 0.04 < 0.1 < upper < 0.2  # binomial: 0.0005 to 0.10


def test_an_early_empty_risk_set_is_named():
    exits, entry, event = late_entry(1000)
    exits, entry = np.append(exits + 5, 0.5), np.append(entry + 5, 0.1)
    law = laese.fit_truncated(exits, window=(entry, None), event=np.append(event, 0))
    assert law.bridged == ((0.5, entry[:-1].min()),)
    assert "only smoothness bridges 0.5 to 5.0" in law.summary()["headline"]
    assert law.given(low=5.5).bridged == ()
    assert cdf_error(law.given(low=5.5), stats.weibull_min(2, 5, 3)) < 0.04


def test_a_wide_interval_is_named():
    x = WEIBULL.rvs(300, random_state=0)
    law = laese.fit_truncated(np.where(x < 2, 0, x), until=np.maximum(x, 2))
    assert "Only smoothness gives the shape from 0 to 2" in str(law)


def test_a_law_survives_saving_and_pickling(law, censored, tmp_path):
    for original in (law.given(low=1), censored):
        original.save(tmp_path / "law.json")
        for copy in (laese.load(tmp_path / "law.json"), pickle.loads(pickle.dumps(original))):
            assert json.dumps(copy.summary(), allow_nan=False) == json.dumps(original.summary())
            assert copy.sensitivity() == original.sensitivity()
