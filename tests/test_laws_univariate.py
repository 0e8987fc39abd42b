import pickle
from dataclasses import replace

import numpy as np
import pytest
from laws_examples import in_units, table
from numpy.testing import assert_allclose
from scipy import special, stats

import laese
from laese.laws.joint import JointLaw
from laese.laws.univariate import Univariate
from laese.numerics.chain import Chain
from laese.numerics.links import Order
from laese.numerics.lookup import hastened
from laese.numerics.piecewise import Piecewise
from laese.numerics.posterior import factor_errors, marginal_errors

BELL = table(lambda x: 1e4 - x**2 / 2, [-30, 0, 30])
OPEN = (-np.inf, np.inf)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-9), (1e40, 1e40)])
def test_both_tails_keep_their_relative_accuracy(shift, scale):
    law = Univariate(in_units(BELL, shift, scale), OPEN)
    z = np.array([-25, -8, -1, 0, 0.5, 8, 25])
    x, truth = shift + scale * z, stats.norm
    assert_allclose(law.cdf(x), truth.cdf(z), rtol=1e-6)
    assert_allclose(law.sf(x), truth.sf(z), rtol=1e-6)
    assert_allclose(law.pdf(x) * scale, truth.pdf(z), rtol=1e-8)
    assert_allclose(law.hazard(x) * scale, truth.pdf(z) / truth.sf(z), rtol=1e-6)
    assert_allclose((law.ppf(truth.cdf(z[:5])) - shift) / scale, z[:5], atol=1e-6)
    assert_allclose((law.isf(truth.sf(z[2:])) - shift) / scale, z[2:], atol=1e-6)
    assert law.mean() == pytest.approx(shift, abs=1e-10 * scale)
    assert law.var() / scale**2 == pytest.approx(1, abs=1e-10)
    assert law.entropy() == pytest.approx(truth.entropy() + np.log(scale), abs=1e-9)


def test_edge_rules_are_scipys():
    law, truth = Univariate(table(lambda x: -x, [0, 3])), stats.truncexpon(3)
    x = np.array([-np.inf, -1, 0, 1, 3, 4, np.inf, np.nan])
    for name in ("pdf", "logpdf", "cdf", "sf", "logcdf", "logsf"):
        assert_allclose(getattr(law, name)(x), getattr(truth, name)(x), atol=1e-10)
        assert isinstance(getattr(law, name)(1), float)
    q = np.array([[-0.1, 0, 0.2], [1, 1.5, np.nan]])
    assert_allclose(law.ppf(q), truth.ppf(q), atol=1e-10)
    assert_allclose(law.isf(q), truth.isf(q), atol=1e-10)
    assert_allclose(law.interval(0.9), truth.interval(0.9))
    assert (law.cdf(np.inf), law.sf(-np.inf), law.support()) == (1, 1, (0, 3))
    assert_allclose(law.hazard([-1, 4]), [0, np.nan])
    assert law.cdf([]).shape == (0,)
    assert isinstance(law.rvs(), float)
    with pytest.raises(ValueError, match="between 0 and 1"):
        law.interval(95)


def test_the_tail_beyond_the_table_is_a_power():
    law = Univariate(table(lambda x: -x, [0, 39, 40]), (0, np.inf))
    x = np.array([40, 50, 1e6, 1e30, 1e200])
    assert_allclose(law.logpdf(x), -40 - 6 * np.log(x - 39), rtol=1e-9)
    assert_allclose(law.hazard(x[:3]), 5 / (x[:3] - 39), rtol=1e-5)
    assert law.ppf([0, 1]).tolist() == [0, np.inf]


def test_it_works_with_scipy():
    law = pickle.loads(pickle.dumps(Univariate(BELL, OPEN)))
    assert stats.kstest(law.rvs(100_000, random_state=0), "norm").pvalue > 1e-3
    assert stats.kstest(stats.norm.rvs(size=500, random_state=0), law.cdf).pvalue > 1e-3
    new = law.to_scipy()
    assert new.variance() == pytest.approx(1, abs=1e-6)
    assert stats.truncate(new, lb=0).median() == pytest.approx(stats.halfnorm.median())
    assert laese.from_factors([law, new]).mean()[1] == pytest.approx(1 / np.sqrt(np.pi))


@pytest.mark.parametrize("draw", ["normal", "lognormal", "standard_cauchy", "poisson"])
@pytest.mark.parametrize("side", [1, -1])
def test_a_hastened_function_keeps_its_jumps_and_spikes(draw, side):
    x = side * getattr(np.random.default_rng(0), draw)(size=200_000).astype(float)
    x[:3] = np.nan, np.inf, -np.inf
    x[3] = 0.7 + 5e-10

    def function(x):
        return np.arctan(x) + (x > 0.3) + np.abs(x - 1).clip(0, 1) + (np.abs(x - 0.7) < 1e-9)

    found = hastened(function, x, np.array([0.7 - 1e-9, 0.7 + 1e-9]))
    assert_allclose(found, function(x), atol=1e-9)


def cubics(nodes):
    return np.stack([nodes, nodes**2, np.cos(3 * nodes)], axis=-1)


@pytest.mark.parametrize("d", [1, 3])
def test_bands_are_the_delta_method(d):
    links, edges = [Order()] * (d - 1), np.linspace(0, 1, 13)
    basis, rng = table(cubics, edges), np.random.default_rng(0)
    theta, root = rng.normal(size=3 * d), 0.1 * rng.normal(size=(3 * d, 3 * d))

    def law_at(theta):
        factors = [basis @ part for part in theta.reshape(d, 3)]
        return JointLaw(factors, links, names=list("abc"[:d]), bounds=(0, 1))

    law = law_at(theta)
    grid = law.chain.grid
    chain = Chain(grid, np.array([factor.on(grid) for factor in law.log_factors]))
    law = replace(
        law,
        identified=[(0.1, 0.95)] * d,
        marginal_errors=marginal_errors(chain, [basis.on(grid)] * d, root),
        factor_errors=[factor_errors(basis, rows) for rows in np.split(root, d)],
    )
    moved = [replace(law_at(theta + 1e-4 * step), identified=law.identified) for step in root.T]
    t = np.array([0.15, 0.5, 0.9])
    for part, column in [(part, column) for part in ("marginal", "factor") for column in range(d)]:
        here = getattr(law, part)(column)
        for kind, scale in [
            ("cdf", special.logit),
            ("sf", special.logit),
            ("pdf", np.log),
            ("hazard", np.log),
        ]:
            centre = scale(getattr(here, kind)(t))
            slopes = [scale(getattr(getattr(m, part)(column), kind)(t)) - centre for m in moved]
            spread = stats.norm.ppf(0.95) * 1e4 * np.linalg.norm(slopes, axis=0)
            found = scale(here.band(kind, t, level=0.9)) - centre
            assert_allclose(found, [-spread, spread], rtol=0.02)
        lower, upper = here.band("ppf", here.cdf(t))
        assert_allclose([here.cdf(lower), here.cdf(upper)], here.band("cdf", t), atol=1e-8)
    if not law.chain.linked:
        assert law.factor(0).identified_range == (0.1, 0.95)
        assert law.factor(0).cdf([0.1, 0.95]).tolist() == [0, 1]


def test_bands_at_the_edges_and_without_errors():
    errors = Piecewise(np.array([0.0, 1.0]), np.array([[[0.0]], [[0.3]]]))
    law = Univariate(table(np.zeros_like, [0, 1]), errors=errors)
    assert_allclose(law.band("cdf", [-1, 0, 1, np.inf, np.nan]), [[0, 0, 1, 1, np.nan]] * 2)
    assert_allclose(law.band("ppf", [0, 1, 2]), [[0, 1, np.nan]] * 2)
    assert_allclose(law.band("pdf", [[-1], [2]]), np.zeros((2, 2, 1)))
    assert all(isinstance(limit, float) for limit in law.band("hazard", 0.5))
    with pytest.raises(ValueError, match="no band for 'mean'"):
        law.band("mean", 0.5)
    with pytest.raises(ValueError, match="level must lie"):
        law.band("cdf", 0.5, level=95)
    with pytest.raises(ValueError, match="x0 has no band"):
        laese.from_factors([stats.norm()]).marginal(0).band("cdf", 0)
