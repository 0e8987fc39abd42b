"""How the uncertainty of theta reaches the marginals and the factors.

Theta's error is `root` @ z for independent standard normal z. The error of a log-density is then a
sum of functions e_j(t) z_j, up to a constant, and a few such functions hold nearly all of it.
"""

from collections.abc import Sequence

import numpy as np

from laese.numerics.arrays import Array
from laese.numerics.chain import Chain
from laese.numerics.links import Order
from laese.numerics.piecewise import Piecewise, span_of
from laese.numerics.product import blocks_of
from laese.numerics.quadrature import gauss_rule

# Functions at the nodes, (panels, NODES, k), and their loadings on z, (k, any).
Terms = tuple[Array, Array]


def marginal_errors(
    chain: Chain, bases: Sequence[Array], root: Array, edges: Sequence[Array] | None = None
) -> list[Piecewise]:
    """Each marginal's error functions, as cubics on that column's `edges` (default: the grid's).

    `bases` are as for `Chain.covariance`. The derivative of log marginal_i(t) in theta is
    E[all bases | X_i = t], less a constant.
    """
    blocks = blocks_of([basis.shape[2] for basis in bases])
    own = [(basis, root[block]) for basis, block in zip(bases, blocks, strict=True)]
    terms = zip(_carried(chain, own, -1), own, _carried(chain, own, 1), strict=True)
    tables = []
    for column, parts in enumerate(terms):
        masses = chain.masses[column]
        errors = Piecewise.through(chain.grid, _compressed(_joined(*parts), masses)[0])
        held = errors.within(*span_of(masses.sum(axis=1) > 1e-12)).edges
        cuts = held if edges is None else np.unique(edges[column].clip(held[0], held[-1]))
        tables.append(_as_cubics(errors, cuts))
    return tables


def factor_errors(basis: Piecewise, root: Array) -> Piecewise:
    """The error functions of a factor, from its basis and its own rows of the root."""
    loadings: Array = np.linalg.qr(root.T).R.T.astype(float)
    return basis @ loadings


def _carried(chain: Chain, own: Sequence[Terms], side: int) -> list[Terms]:
    """For each column, the conditional mean of the terms of all the columns on that side of it."""
    messages = chain.log_forward if side < 0 else chain.log_backward
    carried = [(own[0][0][..., :0], own[0][1][:0])]
    for column in range(len(own))[::-side][:-1]:
        functions, loadings = _joined(carried[-1], own[column])
        log_values = messages[column] + chain.log_factors[column]
        means = Order().average(chain.grid, log_values, functions, side)
        carried.append(_compressed((means, loadings), chain.masses[column - side]))
    return carried[::-side]


def _joined(*parts: Terms) -> Terms:
    return np.dstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])


def _compressed(terms: Terms, masses: Array) -> Terms:
    """Fewer terms with nearly the same centred sum, in relative terms, wherever there is mass."""
    functions, loadings = terms
    axes, triangle = np.linalg.qr(loadings.T)
    functions = (functions - np.tensordot(masses, functions, axes=2)) @ triangle.T
    rows = functions[masses > 1e-9 * masses.max()]
    squares = (rows**2).sum(axis=1, keepdims=True)
    rows /= np.sqrt(squares + 0.1 * np.median(squares) + 1e-300)
    sizes, directions = np.linalg.eigh(rows.T @ rows)
    kept = directions[:, np.cumsum(sizes) >= 1e-5 * sizes.sum()]
    return functions @ kept, (axes @ kept).T


def _as_cubics(table: Piecewise, edges: Array) -> Piecewise:
    t = gauss_rule(4)[0]
    values = table(edges[:-1] + t[:, None] * np.diff(edges))
    return Piecewise(edges, np.tensordot(np.linalg.inv(np.vander(t, increasing=True)), values, 1))
