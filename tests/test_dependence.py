"""The default fit, on columns that move together."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import laese

LEVEL = stats.norm(10, 2)


def with_gaps(gap, n, seed=0, level=LEVEL):
    """Rows whose gap has the law `gap(lower)`, and their true log-density."""
    rng = np.random.default_rng(seed)
    lower = level.rvs(n, random_state=rng)
    gaps = gap(lower).rvs(n, random_state=rng)
    return np.column_stack([lower, lower + gaps]), level.logpdf(lower) + gap(lower).logpdf(gaps)


def loss(model, gap, level=LEVEL):
    rows, truth = with_gaps(gap, 20_000, 99, level)
    return np.mean(truth - model.logpdf(rows))


GAPS = {
    "gamma": lambda lower: stats.gamma(4, scale=0.3),
    "a thousand times narrower": lambda lower: stats.gamma(4, scale=0.002),
    "narrow and exponential": lambda lower: stats.expon(scale=0.01),
    "a ratio": lambda lower: stats.lognorm(0.1, scale=lower),
    "changing shape": lambda lower: stats.gamma(np.exp(lower / 6), scale=0.2),
    "far from zero": lambda lower: stats.t(5, 100, 0.5),
}


@pytest.mark.parametrize("name", GAPS)
def test_a_link_recovers_the_law(name):
    model = laese.fit(with_gaps(GAPS[name], 2000)[0])
    [check] = model.diagnostics.pairs
    assert check.linked
    assert not check.product_form_holds
    assert model.diagnostics.converged
    assert loss(model, GAPS[name]) < 0.02
    assert (np.diff(model.rvs(5000, random_state=0)) >= 0).all()


def test_a_large_sample_of_long_tailed_columns_is_linked_only_if_they_move_together():
    level = stats.t(3, 100)
    model = laese.fit(with_gaps(GAPS["gamma"], 200_000, level=level)[0])
    assert loss(model, GAPS["gamma"], level) < 0.003
    apart = np.sort(level.rvs((200_000, 2), random_state=0))
    assert not laese.fit(apart).diagnostics.pairs[0].linked


def test_rounding_as_wide_as_the_gaps_spread_is_mostly_undone():
    model = laese.fit(np.round(2 * with_gaps(GAPS["gamma"], 200_000)[0]) / 2)
    gaps = np.diff(model.rvs(200_000, random_state=0))
    # The truth is 0.36. The rounded gaps have 0.40, and spread over their cells, 0.44.
    assert gaps.var() == pytest.approx(0.36, rel=0.04)


def test_dependence_that_kendalls_tau_cannot_see_is_found():
    rows = np.sort(np.random.default_rng(0).random((4000, 2)))
    rows = rows[np.diff(rows)[:, 0] > 0.02]
    assert laese.fit(rows, bounds=(0, 1)).diagnostics.pairs[0].linked


def test_the_product_form_is_seldom_doubted():
    samples = [np.sort(np.random.default_rng(seed).normal(size=(300, 2))) for seed in range(40)]
    pvalues = [laese.fit(rows).diagnostics.pairs[0].pvalue for rows in samples]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.1


def test_copies_of_a_few_rows_are_no_evidence_for_links():
    rng = np.random.default_rng(0)
    model = laese.fit(np.sort(rng.random((15, 10))), counts=rng.integers(1, 30, 15))
    assert not any(check.linked for check in model.diagnostics.pairs)


def test_a_forced_product_form_says_what_it_leaves_out():
    model = laese.fit(with_gaps(GAPS["gamma"], 1000)[0], method=laese.Smooth(dependence=False))
    assert "this model leaves that out" in str(model)
    assert model.factor(0).identified_range


def test_a_chain_mixes_links_and_plain_order():
    rng = np.random.default_rng(0)

    def draw(n):
        pair = np.sort(rng.normal(size=(n, 2)))
        gaps = rng.gamma(5, 0.05, size=(n, 2))
        rows = np.column_stack([pair, pair[:, 1:] + gaps.cumsum(axis=1)])
        truth = stats.norm.logpdf(pair) + stats.gamma(5, scale=0.05).logpdf(gaps)
        return rows, truth.sum(axis=1) + np.log(2)

    model = laese.fit(draw(3000)[0])
    assert [check.linked for check in model.diagnostics.pairs] == [False, True, True]
    assert all(check.holds for check in model.diagnostics.triples)
    rows, truth = draw(20_000)
    assert 0 < np.mean(truth - model.logpdf(rows)) < 0.02
    lower, upper = model.marginal(1).band("cdf", 0.0)
    assert lower < 0.25 < upper


@pytest.mark.parametrize("correlation", [-0.5, 0.8])
def test_dependence_two_columns_apart_is_measured_and_printed(correlation):
    rng = np.random.default_rng(0)
    gaps = rng.multivariate_normal([6, 6], [[1, correlation], [correlation, 1]], 2000)
    middle = rng.normal(0, 3, 2000)
    model = laese.fit(np.column_stack([middle - gaps[:, 0], middle, middle + gaps[:, 1]]))
    [check] = model.diagnostics.triples
    assert check.partial_correlation == pytest.approx(-correlation, abs=0.04)
    assert check.cost == pytest.approx(-np.log(1 - correlation**2) / 2, rel=0.2)
    assert "x0 and x2 are not independent given x1" in str(model)


@pytest.mark.parametrize("shift", [0, 5])
def test_a_column_that_follows_from_its_neighbour_is_named(shift):
    lower = LEVEL.rvs(500, random_state=0)
    with pytest.raises(ValueError, match="'high' is a function of 'low'"):
        laese.fit(np.column_stack([lower, lower + shift]), names=["low", "high"])


def test_chicago(shared):
    days = pd.read_csv(shared / "data" / "weather.csv").query("city == 'Chicago'")
    draws = laese.fit(days[["low_temp", "high_temp"]]).rvs(100_000, random_state=0)
    assert np.mean(np.diff(draws) > 35) < 0.02
    model = laese.fit(days[["low_temp", "avg_temp", "high_temp"]])
    assert max(model.diagnostics.cdf_distances) < 0.04
    assert "nearly a function of the other two" in str(model)


def test_a_long_rounded_chain_of_the_product_form_gets_no_link():
    rows = np.sort(np.random.default_rng(0).random((10_000, 20))).round(2)
    assert not any(check.linked for check in laese.fit(rows, bounds=(0, 1)).diagnostics.pairs)


@pytest.mark.parametrize(("n", "slope"), [(15, 1), (30, -1)])
def test_strong_dependence_in_few_rows_is_linked(n, slope):
    lower, noise = np.random.default_rng(1).normal(size=(2, n))
    model = laese.fit(np.column_stack([lower, 20 + slope * lower + 0.2 * noise]))
    assert model.diagnostics.pairs[0].linked
    covariance = model.cov()
    assert slope * covariance[0, 1] / np.sqrt(covariance.diagonal().prod()) > 0.5


@pytest.mark.parametrize("n", [1000, 100_000])
@pytest.mark.parametrize("mean", [0.02, 0.1, 0.4])
def test_gaps_narrower_than_the_rounding_keep_their_mean(mean, n):
    rows = with_gaps(lambda lower: stats.expon(scale=mean), n, level=stats.norm(0, 20))[0].round()
    model = laese.fit(rows)
    gaps = np.diff(model.rvs(20_000, random_state=0))
    assert gaps.mean() == pytest.approx(np.diff(rows).mean(), rel=0.15)
    assert loss(model, lambda lower: stats.expon(scale=mean), stats.norm(0, 20)) < 0.05


def test_a_ridge_that_the_link_blurs_is_named_and_others_are_not():
    lower, noise = np.random.default_rng(1).normal(size=(2, 1000))
    falling = laese.fit(np.column_stack([lower, 20 - lower + 0.01 * noise]))
    assert "x1 is nearly a function of x0" in str(falling)
    assert not laese.fit(np.column_stack([lower, 20 + 2 * lower + 0.01 * noise])).diagnostics.notes


def test_dependence_two_columns_apart_is_seen_without_a_correlation():
    first, middle, noise = np.random.default_rng(0).normal(size=(3, 1000))
    model = laese.fit(np.column_stack([first, 20 + middle, 40 + first**2 + 0.1 * noise]))
    [check] = model.diagnostics.triples
    assert abs(check.partial_correlation) < 0.15
    assert not check.holds
    assert check.cost > 0.5


def test_bands_allow_for_a_link_that_is_learnt_from_a_sample():
    truth, held = stats.beta(3, 4), []
    t = truth.ppf(np.linspace(0.03, 0.97, 40))
    for seed in range(3):
        rng = np.random.default_rng(seed)
        room = np.column_stack([rng.beta(4, 3, 10**6), rng.beta(40, 6, 10**6)]).cumprod(axis=1)
        model = laese.fit(1 - room)
        lower, upper = model.marginal(0).band("pdf", t)
        held.append((lower <= truth.pdf(t)) & (truth.pdf(t) <= upper))
    assert np.mean(held) > 0.9
    assert "sample of the pairs" in str(model)


def claims(kind, n):
    """Amounts paid and lost, in cents."""
    rng = np.random.default_rng(1)
    loss, chance = rng.lognormal(7, 1.5, n), rng.random(n)
    paid = {
        "deductibles and caps": (loss - rng.choice([100, 250, 1000], n)).clip(0, 2e4),
        "some in full": loss * np.where(chance < 0.3, 1, rng.beta(2, 2, n)),
        "none, some or all": loss * np.select([chance < 0.2, chance < 0.5], [0, 1], chance - 0.1),
    }[kind]
    return np.column_stack([paid, loss]).round(2)


@pytest.mark.parametrize("kind", ["deductibles and caps", "some in full", "none, some or all"])
def test_piles_that_cross_keep_their_shares(kind):
    rows = claims(kind, 3000)
    model = laese.fit(rows)
    assert model.diagnostics.converged
    draws = model.rvs(100_000, random_state=0)
    for question in (
        lambda paid, loss: paid < 0.01,
        lambda paid, loss: paid < 700,
        lambda paid, loss: loss < 1100,
        lambda paid, loss: abs(loss - 250) < 1,
        lambda paid, loss: loss - paid < 0.005 + 1e-4 * loss,
        lambda paid, loss: abs(loss - paid - 250) < 1,
    ):
        assert question(*draws.T).mean() == pytest.approx(question(*rows.T).mean(), abs=0.015)


def test_heaped_rows_are_fitted():
    rows = np.random.default_rng(0).gamma(2, size=(2000, 3)).cumsum(axis=1)
    rows[:200] = rows[:200].round()
    assert max(laese.fit(rows).diagnostics.cdf_distances) < 0.02


def test_whole_days_leave_no_ripple_in_the_delay():
    onset, delay = stats.uniform(0, 365), stats.gamma(2, scale=2)
    model = laese.fit(with_gaps(lambda lower: delay, 10**6, level=onset)[0].round())
    gaps = np.linspace(2, 6, 33)
    found = model.pdf(np.column_stack([np.full(33, 180), 180 + gaps]))
    assert found == pytest.approx(delay.pdf(gaps) / 365, rel=0.05)


def test_a_column_in_other_units_is_named():
    lower = LEVEL.rvs(500, random_state=0)
    with pytest.raises(ValueError, match="'x1' is a function of 'x0'"):
        laese.fit(np.column_stack([lower, 2.54 * lower]))


def test_detail_that_the_fit_cannot_follow_is_named():
    rng = np.random.default_rng(0)
    values = rng.normal(20, 5, 100_000)
    assert not laese.fit(values).diagnostics.notes
    values[:50_000] = values[:50_000].round()
    assert "x0 has detail that the model smooths over" in str(laese.fit(values))


def test_rows_that_the_fit_takes_for_ties_have_a_density():
    rng = np.random.default_rng(0)
    lower = rng.gamma(3, size=3000)
    rows = np.column_stack([lower, (80 + lower) - 80 + rng.gamma(2, size=3000) * (lower > 2)])
    assert (np.diff(rows) < 0).any()
    model = laese.fit(rows)
    assert np.isfinite(model.logpdf(rows)).all()
    assert model.logpdf([1, 1 - 1e-9]) == -np.inf


def test_a_cap_on_three_columns_keeps_each_share():
    rng = np.random.default_rng(0)
    low = rng.gamma(4, size=5000)
    middle = low + rng.gamma(2, 0.1, 5000) * (rng.random(5000) < 0.7)
    rows = np.column_stack([low, middle, middle * (1 + rng.gamma(4, 0.2, 5000))]).clip(max=5)
    model = laese.fit(rows)
    found = [model.marginal(i).sf(4.999) for i in range(3)]
    assert found == pytest.approx((rows > 4.999).mean(axis=0), abs=0.003)
