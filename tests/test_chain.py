from math import lgamma

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from laese.numerics.chain import Chain
from laese.numerics.links import GapLink, Ruler
from laese.numerics.lookup import GuidedSearch
from laese.numerics.newton import Prior, maximise
from laese.numerics.piecewise import Piecewise
from laese.numerics.product import Design, ProductLikelihood
from laese.numerics.quadrature import Grid
from laese.numerics.tabulated import TabulatedChain
from laese.numerics.tails import Tailed

UNIT = Grid(np.linspace(0, 1, 5))


def resolved(tabulate, grid, tolerance):
    while grid is not None:
        chain = tabulate(grid)
        grid = chain.finer_grid(tolerance)
    return chain


def powers(grid, d, degree=3):
    basis = (2 * grid.nodes[..., None] - 1) ** np.arange(1, degree + 1)
    return Design(grid, [basis] * d, [0.0] * d)


@pytest.mark.parametrize("d", [1, 2, 5, 50])
def test_a_flat_chain_has_the_volume_of_the_simplex_and_beta_marginals(d):
    chain = resolved(lambda grid: Chain(grid, np.zeros((d, *grid.nodes.shape))), UNIT, 1e-8)
    assert chain.psi == pytest.approx(-lgamma(d + 1), abs=1e-11)
    for i in {0, d // 2, d - 1}:
        truth = stats.beta(i + 1, d - i).pdf(chain.grid.nodes)
        np.testing.assert_allclose(np.exp(chain.log_marginals[i]), truth, atol=1e-6)


def test_factors_beyond_the_range_of_floats_cancel():
    rate = 2000
    chain = resolved(lambda g: Chain(g, np.array([rate * g.nodes, -rate * g.nodes])), UNIT, 1e-7)
    assert chain.psi == pytest.approx(np.log(1 / rate - 1 / rate**2), abs=1e-9)


def test_a_peak_between_the_nodes_is_found():
    width = 1e-5
    chain = resolved(lambda g: Chain(g, -0.5 * ((g.nodes[None] - 0.371) / width) ** 2), UNIT, 1e-7)
    assert chain.psi == pytest.approx(np.log(width * np.sqrt(2 * np.pi)), abs=1e-9)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_gradient_and_hessian_are_the_derivatives_of_psi(d):
    theta = np.random.default_rng(d).normal(size=3 * d)
    here = ProductLikelihood(theta, 0 * theta, 1, powers(UNIT.split(4), d), None, 1e-8)
    shifts = [(here.at(theta + h), here.at(theta - h)) for h in 1e-5 * np.eye(3 * d)]
    slopes = [(up.value - down.value) / 2e-5 for up, down in shifts]
    curvatures = [(down.gradient - up.gradient) / 2e-5 for up, down in shifts]
    np.testing.assert_allclose(here.gradient, slopes, atol=1e-8)
    np.testing.assert_allclose(here.information, curvatures, atol=1e-8)


def test_newton_finds_a_narrow_normal_from_a_coarse_grid():
    mean, deviation = 0.31, 0.002
    start = ProductLikelihood(
        np.zeros(2),
        1000 * np.array([mean, mean**2 + deviation**2]),
        1000,
        powers(UNIT, 1, degree=2),
        lambda grid: powers(grid, 1, degree=2),
        1e-7,
    )
    optimum = maximise(start, Prior.flat(2), 1e-10)
    assert optimum.converged
    np.testing.assert_allclose(
        optimum.expansion.theta, np.array([mean, -0.5]) / deviation**2, rtol=1e-6
    )


@pytest.mark.parametrize("ruler", [Ruler(), Ruler(-0.2, 5.0)])
def test_a_gap_link_matches_a_double_integral(ruler):
    gaps = Grid(np.linspace(0, 2, 11))
    change = Piecewise.through(gaps, gaps.nodes**2)
    link = GapLink(
        ruler,
        Piecewise.through(gaps, -9 * gaps.nodes),
        Piecewise(np.array([0.0, 1.0]), np.array([[[0.0]], [[1.0]]])),
        Piecewise(gaps.edges, change.coefficients[..., None]),
    )
    factors = [Tailed(Piecewise.through(UNIT, f), 0, 1) for f in (-3 * UNIT.nodes, UNIT.nodes**2)]
    chain = TabulatedChain([UNIT.edges] * 2, factors, [link], 1e-7)

    def density(x, y):
        gap = ruler.gap(x, y)
        return np.exp(-3 * x + y**2 - 9 * gap + y * gap**2)

    truth = integrate.dblquad(density, 0, 1, 0, lambda y: y, epsabs=1e-12)[0]
    assert chain.psi == pytest.approx(np.log(truth), abs=1e-9)
    np.testing.assert_allclose([column.psi for column in chain.columns], np.log(truth), atol=1e-9)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9) | st.floats(1, 1 + 1e-13), max_size=60),
    st.lists(st.floats(-1e12, 1e12)),
)
def test_a_guided_search_is_a_plain_one(edges, x):
    edges = np.sort(edges)
    x = np.concatenate([x, edges, np.nextafter(edges, -np.inf)])
    assert GuidedSearch(edges)(x).tolist() == edges.searchsorted(x, "right").tolist()
