import numpy as np
import pytest
from laws_examples import bent, bent_weight, slide, table, walk
from numpy.testing import assert_allclose
from scipy import integrate, stats

import laese
from laese.laws.joint import JointLaw
from laese.numerics.links import Ruler, plain_link


def over_triangle(function, caps=(1, 1)):
    return integrate.dblquad(
        lambda y, x: function(x, y), 0, min(caps), lambda x: x, caps[1], epsabs=1e-11
    )[0]


def bent_mean(function):
    return over_triangle(lambda x, y: function(x, y) * bent_weight(x, y)) / over_triangle(
        bent_weight
    )


def test_a_bent_link_agrees_with_double_quadrature():
    law, total = bent(), over_triangle(bent_weight)
    assert law.psi == pytest.approx(np.log(total), abs=1e-9)
    assert law.pdf([0.3, 0.6]) == pytest.approx(bent_weight(0.3, 0.6) / total, rel=1e-9)
    for caps in [(0.3, 0.6), (0.5, 0.5), (0.9, 0.4), (0.01, 1), (1, 0.99)]:
        assert law.cdf(caps) == pytest.approx(over_triangle(bent_weight, caps) / total, abs=1e-8)
    means = [bent_mean(lambda x, y: x), bent_mean(lambda x, y: y)]
    assert_allclose(law.mean(), means, atol=1e-9)
    assert law.cov()[0, 1] == pytest.approx(bent_mean(np.multiply) - np.prod(means), abs=1e-9)
    entropy = -bent_mean(lambda x, y: np.log(bent_weight(x, y) / total))
    assert law.entropy() == pytest.approx(entropy, abs=1e-8)


def test_kl_between_any_two_kinds_of_link():
    law, steps, flat = bent(), slide(0.3), laese.from_factors([stats.uniform()] * 2)
    total = over_triangle(bent_weight)
    step_total = over_triangle(lambda x, y: np.exp((x - y) / 0.3))

    def log_ratio(x, y):
        return np.log(bent_weight(x, y) / total * step_total) - (x - y) / 0.3

    assert law.kl(steps) == pytest.approx(bent_mean(log_ratio), abs=1e-8)
    back = over_triangle(lambda x, y: -log_ratio(x, y) * np.exp((x - y) / 0.3)) / step_total
    assert steps.kl(law) == pytest.approx(back, abs=1e-8)
    assert law.kl(flat) == pytest.approx(-law.entropy() - np.log(2), abs=1e-9)
    forth = over_triangle(lambda x, y: 2 * np.log(2 * total / bent_weight(x, y)))
    assert flat.kl(law) == pytest.approx(forth, abs=1e-8)
    assert law.kl(law) == pytest.approx(0, abs=1e-12)
    assert walk().kl(law) == np.inf
    assert walk(gap=0.5).kl(walk(gap=0.6)) == pytest.approx(np.log(1.2) + 5 / 6 - 1, abs=1e-7)


@pytest.mark.parametrize(
    ("gap", "shift", "scale"),
    [(0.5, 0, 1), (0.002, 0, 1), (0.5, 1.7e9, 1), (0.5, 0, 1e-9), (0.01, 0, 1e40)],
)
def test_a_walk_in_any_units(gap, shift, scale):
    law, second = walk(2, gap, shift, scale), stats.exponnorm(gap)
    assert law.psi == pytest.approx(1e4 + np.log(np.sqrt(2 * np.pi) * gap * scale**2), abs=1e-9)
    t = np.array([-4, -1, 0.25, 2, 4.5])
    assert_allclose(law.marginal(1).cdf(shift + scale * t), second.cdf(t), rtol=1e-6, atol=1e-10)
    assert_allclose(law.marginal(1).pdf(shift + scale * t) * scale, second.pdf(t), rtol=1e-6)
    assert_allclose(law.cov() / scale**2, [[1, 1], [1, 1 + gap**2]], atol=1e-8)
    entropy = stats.norm.entropy() + 1 + np.log(gap * scale**2)
    assert law.entropy() == pytest.approx(entropy, abs=1e-7)
    for beyond in (0, 0.5, 3):
        top = 0.25 + beyond * gap
        late = (stats.norm.cdf(0.25) - second.cdf(0.25)) * np.exp(-beyond)
        found = law.cdf([shift + scale * 0.25, shift + scale * top])
        assert found == pytest.approx(stats.norm.cdf(0.25) - late, abs=1e-7)
    rows = (law.rvs(20_000, random_state=0) - shift) / scale
    assert stats.kstest(rows[:, 0], "norm").pvalue > 1e-3
    assert stats.kstest(np.diff(rows)[:, 0] / gap, "expon").pvalue > 1e-3


@pytest.mark.parametrize("gap", [0.1, 1e-3, 1e-5])
def test_a_narrow_gap_at_a_hard_bound(gap):
    law, total = slide(gap), gap * (1 + gap * np.expm1(-1 / gap))
    assert law.psi == pytest.approx(np.log(total), abs=1e-9)
    t = np.array([gap / 3, 2 * gap, 0.5])
    assert_allclose(law.marginal("b").pdf(t), -gap * np.expm1(-t / gap) / total, rtol=1e-6)
    assert_allclose(law.marginal("a").pdf(1 - t), -gap * np.expm1(-t / gap) / total, rtol=1e-6)


@pytest.mark.parametrize("gap", [0.5, 0.004])
def test_three_linked_columns(gap):
    law, caps = walk(3, gap), 0.3 + gap * np.array([0, 0.8, 2.5])
    assert law.psi == pytest.approx(1e4 + np.log(np.sqrt(2 * np.pi) * gap**2), abs=1e-9)
    assert_allclose(law.cov(), 1 + gap**2 * np.minimum.outer(range(3), range(3)), atol=1e-8)

    def kept(x):
        room, rest = (caps[1:] - x) / gap
        return stats.norm.pdf(x) * (-np.expm1(-room) - room * np.exp(-rest))

    truth = integrate.quad(kept, -9, caps[0], points=caps[0] - gap * np.array([2, 10]))[0]
    assert law.cdf(caps) == pytest.approx(truth, abs=1e-7)
    between = law.conditional({0: 0.0, "x2": 3 * gap})
    assert_allclose(between.cdf(gap * np.array([0.3, 1.5])), [0.1, 0.5], atol=1e-9)
    later = law.conditional({"x0": 1.0})
    assert later.names == ("x1", "x2")
    assert_allclose(later.mean(), [1 + gap, 1 + 2 * gap], atol=1e-8)
    assert_allclose(later.cov() / gap**2, [[1, 1], [1, 2]], atol=1e-6)


def test_draws_from_mixed_links_follow_the_cdf_and_rejection_sampling():
    law, rng = bent(tail=True), np.random.default_rng(1)
    rows = law.rvs(200_000, random_state=rng)
    assert (np.diff(rows) >= 0).all()
    trials = np.sort(rng.random((400_000, 3)))
    weights = bent_weight(trials[:, 0], trials[:, 1])
    kept = trials[rng.random(len(trials)) * weights.max() < weights]
    for caps in [(0.2, 0.5, 0.9), (0.4, 0.45, 0.7), (0.1, 0.9, 0.95)]:
        assert law.cdf(caps) == pytest.approx((rows <= caps).all(axis=1).mean(), abs=0.004)
        assert law.cdf(caps) == pytest.approx((kept <= caps).all(axis=1).mean(), abs=0.004)


def test_a_conditional_is_the_normalised_slice_even_far_out():
    for law, value in [(bent(), 0.7), (walk(), 1.0), (walk(), -30.0), (walk(), 500.0)]:
        first = law.conditional({1: value})
        x = first.ppf([0.01, 0.3, 0.6, 0.99])
        ratios = law.logpdf(np.column_stack([x, np.full(4, value)])) - first.logpdf(x)
        assert np.ptp(ratios) < 1e-6
        assert integrate.quad(first.pdf, x[1], x[2])[0] == pytest.approx(0.3, abs=1e-6)


def test_a_gap_beyond_the_table_is_finite_and_falls():
    scores = walk().logpdf([[0, 16], [0, 18], [0, 25], [0, 1e3], [0, 1e300]])
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()
    assert_allclose(walk().logpdf([[1, 0], [0, np.inf], [np.nan, 0]]), [-np.inf, -np.inf, np.nan])


def test_a_linked_law_has_no_factors():
    with pytest.raises(ValueError, match=r"links a and b .* no separate factors"):
        bent().factor(0)


@pytest.mark.parametrize("gap", [0.5, 0.002])
def test_the_cdf_of_many_points_at_once(gap):
    law = walk(2, gap)
    caps = law.rvs(2000, random_state=0)
    caps[::7, 1], caps[::11, 1] = np.inf, caps[::11, 0]
    first = stats.norm.cdf(caps[:, 0])
    late = (first - stats.exponnorm(gap).cdf(caps[:, 0])) * np.exp(-np.diff(caps)[:, 0] / gap)
    assert_allclose(law.cdf(caps), first - late, atol=1e-7)


def test_a_steep_piece_of_a_link_is_cut_for_the_rule():
    flat, steps = table(np.zeros_like, [0, 1]), table(lambda s: -400 * (s - 0.3) ** 2, [0, 1])
    law = JointLaw([flat, flat], [plain_link(Ruler(), steps)], names=["a", "b"], bounds=(0, 1))
    assert law.psi == pytest.approx(np.log(0.7 * np.sqrt(np.pi / 400)), abs=1e-9)


@pytest.mark.parametrize(("width", "far"), [(0.002, 3.71), (0.0005, 1.83)])
def test_narrow_peaks_are_carried_through_a_conditional(width, far):
    def two_peaks(s):
        return np.logaddexp(-0.5 * ((s - 1) / width) ** 2, -0.5 * ((s - far) / width) ** 2)

    around = width * np.linspace(-8, 8, 9)
    steps = table(two_peaks, [*(1 + around), *(far + around)])
    steps.coefficients[:, 8] = -32 * np.eye(8)[0]
    factors = [table(np.zeros_like, [0, top]) for top in (1, 5, 9)]
    law = JointLaw(factors, [plain_link(Ruler(), steps)] * 2, names=list("abc"), bounds=(0, 9))
    assert law.psi == pytest.approx(np.log(8 * np.pi * width**2), abs=1e-8)
    last = law.conditional({"a": 0.4}).marginal("c")
    assert_allclose(last.cdf([2.5, 1.5 + far]), [0.25, 0.75], atol=1e-7)


def test_a_long_walk_keeps_each_grid_small():
    law = walk(30, gap=0.1)
    assert law.psi == pytest.approx(1e4 + np.log(np.sqrt(2 * np.pi) * 0.1**29), abs=1e-8)
    assert max(column.grid.panels for column in law.chain.columns) < 100
    assert_allclose(law.mean(), 0.1 * np.arange(30), atol=1e-7)
    steps = np.diff(law.rvs(2000, random_state=0)).ravel()
    assert stats.kstest(steps / 0.1, "expon").pvalue > 1e-3


def test_a_law_with_too_much_detail_is_refused():
    rough = table(lambda x: np.sin(3000 * x), np.linspace(0, 1, 3000))
    with pytest.raises(ValueError, match="more detail"):
        JointLaw([rough, rough], slide(0.1).links, names=["a", "b"], bounds=(0, 1))


@pytest.mark.parametrize("n", [400_000, 3_000_000])
def test_many_draws_under_a_bent_link_follow_the_cdf(n):
    law, cuts = bent(), np.linspace(0, 1, 9)
    cdf = law.cdf(np.dstack(np.meshgrid(cuts, cuts, indexing="ij")))
    expected = n * np.diff(np.diff(cdf), axis=0)[np.triu_indices(8)]
    seen = np.histogram2d(*law.rvs(n, random_state=0).T, cuts)[0][np.triu_indices(8)]
    assert stats.chisquare(seen, expected, sum_check=False).pvalue > 1e-3


def test_many_draws_are_independent_and_the_same_on_any_number_of_cores(monkeypatch):
    law = walk(3, gap=0.004)
    rows = law.rvs(1_200_000, random_state=0)
    assert len(np.unique(rows[:, 2])) == len(rows)
    assert stats.kstest(rows[:, 0], "norm").pvalue > 1e-3
    assert stats.kstest(np.diff(rows).ravel() / 0.004, "expon").pvalue > 1e-3
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    assert (law.rvs(1_200_000, random_state=0) == rows).all()


def test_a_pile_of_gaps_after_a_pile_of_values():
    def piled(start, stop, height, rate):
        edges = np.unique([*np.linspace(0, 1, 18), start, stop])
        return table(lambda x: np.log(1 + height * ((start < x) & (x < stop))) - rate * x, edges)

    factors = [piled(0.3, 0.3001, 5e3, rate=0), table(np.zeros_like, [0, 2])]
    links = [plain_link(Ruler(), piled(0, 3e-5, 1e3, rate=34))]
    law = JointLaw(factors, links, names=["a", "b"], bounds=(0, 2), supports=[(0, 1), (0, 2)])
    assert law.psi == pytest.approx(np.log(1.5 * (1 - 1e3 * np.expm1(-34 * 3e-5)) / 34), abs=1e-9)


def test_a_new_record_keeps_the_chain():
    law = bent()
    assert law.with_diagnostics(law.diagnostics).chain is law.chain
