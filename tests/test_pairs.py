"""Past the exact range, a summary's pairs are a weighted sample that stands for all the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_summary import LAWS, assert_same, draw

from laese import summarize
from laese.fitting import tables
from laese.fitting.sketches import Quota, Sketch
from laese.fitting.slots import fingerprints

N = 200_000


def share(pairs, where):
    return pairs.counts[where].sum() / pairs.counts.sum()


def distance(values, weights, truth):
    """The greatest difference between two CDFs."""
    order, truth = np.argsort(values), np.sort(truth)
    ours = np.r_[0, weights[order].cumsum()][values[order].searchsorted(truth, "right")]
    return np.abs(ours / weights.sum() - truth.searchsorted(truth, "right") / len(truth)).max()


def with_piles(piles, each):
    return np.r_[5 + draw("normal", N), np.repeat(piles, each, axis=0)]


@pytest.mark.parametrize("name", LAWS)
def test_pairs_are_real_rows_with_the_law_of_all(name):
    rows = draw(name, N)
    pairs = summarize(rows).pair(0)
    assert set(zip(pairs.lower, pairs.upper, strict=True)) <= set(map(tuple, rows))
    assert pairs.counts.sum() > 10_000
    for view in (lambda x, y: x, lambda x, y: y, lambda x, y: y - x, lambda x, y: x + y):
        assert distance(view(pairs.lower, pairs.upper), pairs.counts, view(*rows.T)) < 0.012


@pytest.mark.parametrize(("d", "most"), [(2, 2**15), (11, 2**13)])
def test_pairs_are_exact_up_to_the_stated_number(d, most):
    rows = draw("normal", most + 1, d)
    first = summarize(rows[:-1])
    assert (first + first).pair(0).exact
    assert (first + first).pair(0).counts.tolist() == [2] * most
    assert not (first + summarize(rows[-1:])).pair(0).exact


def test_counts_add_up_to_what_the_sample_is_worth():
    rows = draw("normal", N)
    pairs = summarize(rows).pair(0)
    assert pairs.counts.sum() == pytest.approx(2**15, rel=0.01)
    copied = summarize(rows, counts=np.full(N, 1000)).pair(0)
    np.testing.assert_allclose(copied.counts, pairs.counts)
    # Kish's size is k E[c]**2 / E[c**2].
    uneven = summarize(rows, counts=np.resize([1, 3], N)).pair(0)
    assert uneven.counts.sum() == pytest.approx(2**15 * 4 / 5, rel=0.01)


def test_errors_of_a_weighted_moment_are_those_of_independent_rows():
    scores = []
    for seed in range(12):
        rows = np.sort(np.random.default_rng(seed).normal(size=(N, 2)).round(2), axis=1)
        pairs, wave = summarize(rows).pair(0), np.cos(5 * np.diff(rows))
        found = np.average(np.cos(5 * (pairs.upper - pairs.lower)), weights=pairs.counts)
        scores.append((found - wave.mean()) / wave.std() * pairs.counts.sum() ** 0.5)
    assert np.mean(np.square(scores)) < 1.5


@pytest.mark.parametrize("pile", [(0, 0), (20, 20), (5, 7), (5.1, 5.1), (4.2345, 5.4321)])
@pytest.mark.parametrize("each", [N // 4, N // 100])
def test_a_pile_keeps_its_share(pile, each):
    rows = with_piles([pile], each)
    summary = summarize(rows)
    pairs = summary.pair(0)
    near = np.hypot(pairs.lower - pile[0], pairs.upper - pile[1]) < 1e-5
    assert share(pairs, near) == pytest.approx(each / len(rows), rel=0.02)
    assert (pairs.lower[near] == pairs.upper[near]).all() == (pile[0] == pile[1])
    assert pairs.counts.sum() > 30_000
    assert_same(summary, sum(map(summarize, np.array_split(rows[::-1], 3))))


def test_piles_keep_their_shares_whether_or_not_the_hash_picks_them():
    tried = np.array([np.linspace(4, 5, 50), np.linspace(7, 6, 50)])
    piles = tried.T[fingerprints(tried).argsort()[[0, 1, -2, -1]]]
    each = np.array([40_000, 1000, 30_000, 9000])
    pairs = summarize(with_piles(piles, each)).pair(0)
    found = [share(pairs, np.hypot(pairs.lower - x, pairs.upper - y) < 1e-5) for x, y in piles]
    np.testing.assert_allclose(found, each / (N + each.sum()), rtol=0.02)


@pytest.mark.parametrize(
    "rows",
    [
        with_piles([(5, 7), (5, 6), (4, 6)], [30_000, 20_000, 45_000]),
        with_piles(np.round(6 + 0.5 * draw("normal", N), 1), 1),
    ],
    ids=["sharing values", "half of the rows rounded"],
)
def test_piles_that_cannot_be_paired_still_weigh_as_in_the_columns(rows):
    pairs = summarize(rows).pair(0)
    for values, truth in zip((pairs.lower, pairs.upper), rows.T, strict=True):
        assert np.average(values, weights=pairs.counts) == pytest.approx(truth.mean(), abs=0.02)
    assert set(zip(pairs.lower, pairs.upper, strict=True)) <= set(map(tuple, rows))


def test_the_heavy_rows_of_long_tailed_whole_numbers_are_all_there():
    rows = np.floor(np.exp(3 + 3 * draw("normal", N)))
    pairs, truth = summarize(rows).pair(0), pd.DataFrame(rows).value_counts(normalize=True)
    assert not pairs.exact
    for (x, y), expected in truth.head(50).items():
        assert share(pairs, (pairs.lower == x) & (pairs.upper == y)) == pytest.approx(expected)


ROWS = st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), max_size=80)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(ROWS, st.integers(0, 80), st.sampled_from([Quota(6), Quota(6, 3, 2), Quota(12, 4, 1)]))
def test_a_sketch_keeps_what_sorting_all_rows_would(rows, cut, quota):
    columns = np.array(rows, dtype=float).reshape(-1, 2).T
    points, counts = np.unique(columns, axis=1, return_counts=True)
    marks, sizes = fingerprints(points.copy()), np.abs(points).sum(axis=0)
    orders = marks.argsort(), np.lexsort([marks, sizes]), np.lexsort([marks, -sizes])
    kept = {i for order, many in zip(orders, quota, strict=True) for i in order[:many]}
    kept = sorted(kept, key=marks.__getitem__)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "BLOCK", 7)
        found = Sketch.of(columns[:, cut:], None, quota) + Sketch.of(columns[:, :cut], None, quota)
    assert found.points.tolist() == points[:, kept].tolist()
    assert (found.counts.tolist(), found.exact) == (counts[kept].tolist(), len(marks) <= quota[0])
