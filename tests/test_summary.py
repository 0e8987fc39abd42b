import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from laese import fit, summarize
from laese.fitting import tables
from laese.fitting.cells import tally
from laese.fitting.grids import BitGrid, Budget
from laese.fitting.tables import Plan, tabulate

LAWS = {
    "normal": lambda z: z,
    "offset": lambda z: 1.7e9 + z,
    "tiny": lambda z: 1e-9 * z,
    "long tails": lambda z: z / z[::-1],
    "crowded at zero": lambda z: np.exp(8 * z),
    "rounded": lambda z: np.round(z * 25) / 25,
    "whole with a long tail": lambda z: np.floor(np.exp(8 + 3 * z)),
    "piled on both ends": lambda z: np.clip(z, -0.7, 1.1),
    "narrow gaps": lambda z: z[:, :1] + 1e-3 * np.maximum(z, 0),
    "far clusters": lambda z: z + 3e5 * (np.arange(len(z)) % 9)[:, None],
}


def draw(name, n, d=2):
    return np.sort(LAWS[name](np.random.default_rng(0).normal(size=(n, d))), axis=1)


def assert_same(a, b):
    """Cells and counts agree exactly, and centroids to rounding error."""
    assert (a.n, a.names, a.bounds) == (b.n, b.names, b.bounds)
    for i in range(a.d):
        ours, theirs = a.column(i), b.column(i)
        np.testing.assert_array_equal(ours.counts, theirs.counts)
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-12)
        assert (ours.resolution, ours.exact) == (theirs.resolution, theirs.exact)
    for i in range(a.d - 1):
        ours, theirs = a.pair(i), b.pair(i)
        assert ours.exact == theirs.exact
        np.testing.assert_allclose(ours.counts, theirs.counts, rtol=1e-12)
        np.testing.assert_allclose(ours.upper, theirs.upper, rtol=1e-12)
        np.testing.assert_allclose(ours.lower, theirs.lower, rtol=1e-12)
    for ours, theirs in zip(a.sketch, b.sketch, strict=True) if a.d > 2 else ():
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", LAWS)
def test_order_and_chunking_do_not_matter(name):
    rows = draw(name, 300_000)
    whole = summarize(rows)
    rows = rows[np.argsort(rows[:, 0])]
    parts = [summarize(part) for part in np.split(rows, [0, 1, 900, 50_000, 160_000])]
    assert_same(whole, sum(parts))


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("in_order", [False, True])
def test_extending_equals_summarising_all(name, in_order, monkeypatch):
    for constant, value in {"_PILOT_ROWS": 4096, "BLOCK": 4096, "_MAX_LOST": 8000}.items():
        monkeypatch.setattr(tables, constant, value)
    rows = draw(name, 90_000, d=3)
    rows = rows[np.argsort(rows[:, 0])] if in_order else rows
    counts = np.arange(len(rows)) % 7
    summary = summarize(rows[:0])
    for part in np.split(np.arange(len(rows)), [900, 50_000, 50_000, 51_000]):
        summary = summary.extended(rows[part], counts[part])
    assert_same(summary, summarize(rows, counts=counts))


def test_extending_checks_names_and_bounds():
    summary = summarize({"a": [1], "b": [2]}, bounds=(0, 5))
    with pytest.raises(ValueError, match="different names"):
        summary.extended({"b": [1], "a": [2]})
    with pytest.raises(ValueError, match="outside the bounds"):
        summary.extended([[1, 6]])


@pytest.mark.parametrize("name", ["normal", "rounded"])
def test_counts_equal_repeats(name):
    rows = draw(name, 200_000, d=3)
    counts = np.random.default_rng(1).integers(0, 4, len(rows))
    assert_same(summarize(rows, counts=counts), summarize(np.repeat(rows, counts, axis=0)))


def test_few_distinct_values_are_kept_exactly():
    rows = np.round(draw("normal", 300_000, d=3), 1)
    summary = summarize(rows)
    for i in range(3):
        values, counts = np.unique(rows[:, i], return_counts=True)
        found = summary.column(i)
        assert (found.values.tolist(), found.counts.tolist()) == (values.tolist(), counts.tolist())
        assert (found.resolution, found.exact) == (0.1, True)
    pairs = summary.pair(1)
    found = dict(zip(zip(pairs.lower, pairs.upper, strict=True), pairs.counts, strict=True))
    assert pairs.exact
    assert found == pd.DataFrame(rows[:, 1:]).value_counts().to_dict()


@pytest.mark.parametrize("name", LAWS)
def test_cells_keep_the_ends_and_the_shape(name):
    rows = draw(name, 150_000)
    x, found = np.sort(rows[:, 0]), summarize(rows).column(0)
    assert (np.diff(found.values) > 0).all()
    assert found.values[[0, -1]].tolist() == [x[0], x[-1]]
    assert found.counts[[0, -1]].tolist() == [(x == x[0]).sum(), (x == x[-1]).sum()]
    assert found.counts.sum() == len(x)
    ranks = np.searchsorted(x, (found.values[1:] + found.values[:-1]) / 2)
    assert np.abs(ranks - found.counts.cumsum()[:-1]).max() < 0.001 * len(x)


def test_a_tie_parted_by_arithmetic_is_a_tie_but_a_fine_gap_is_not():
    pairs = summarize([[0.3, 0.1 + 0.2], [1, 2]]).pair(0)
    assert sorted(pairs.upper - pairs.lower) == [0, 1]
    pairs = summarize(1.7e9 + np.array([[0, 1e-6], [1, 2]])).pair(0)
    assert (pairs.upper > pairs.lower).all()


@pytest.mark.parametrize("name", ["normal", "offset", "rounded"])
def test_the_fit_does_not_depend_on_chunking(name):
    rows = draw(name, 150_000)
    whole, parts = fit(rows), fit(sum(map(summarize, np.array_split(rows[::-1], 7))))
    np.testing.assert_allclose(
        parts.logpdf(rows[:999]), whole.logpdf(rows[:999]), atol=1e-6, rtol=0
    )


def test_a_narrow_peak_survives_a_wide_background_and_a_wild_row():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 1000, 500_000), rng.normal(700, 0.3, 500_000), 1e12]
    found = tally(x)
    near = np.abs(found.values - 700) < 2
    variance = np.average((found.values[near] - 700) ** 2, weights=found.counts[near])
    assert variance == pytest.approx(np.mean((x[np.abs(x - 700) < 2] - 700) ** 2), rel=0.003)


def test_the_sketch_is_a_fair_sample_of_whole_rows():
    rows = draw("normal", 100_000, d=3)
    sample, counts = summarize(np.r_[rows, rows]).sketch
    assert sample.shape == (2048, 3)
    assert (counts == 2).all()
    assert set(map(tuple, sample)) <= set(map(tuple, rows))
    np.testing.assert_allclose(sample.mean(axis=0), rows.mean(axis=0), atol=0.06)


FLOATS = st.floats(allow_nan=False) | st.integers(-9, 9).map(float) | st.floats(1, 1.001)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(FLOATS, FLOATS), max_size=40), st.integers(0, 40))
def test_tables_add_for_any_floats(rows, cut):
    plan = Plan(exact=5, budgets=(Budget(4, 3), Budget(6, 2)))
    columns = np.array(rows).reshape(-1, 2).T
    whole = tabulate(columns, None, plan)
    added = tabulate(columns[:, cut:], None, plan) + tabulate(columns[:, :cut], None, plan)
    assert (added.grids, added.counts.tolist()) == (whole.grids, whole.counts.tolist())
    np.testing.assert_allclose(added.points, whole.points, rtol=1e-14, atol=1e-320)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("k", [1, 2, 4])
def test_slots_agree_with_sorting_when_the_pilot_misleads(name, k, monkeypatch):
    columns = draw(name, 20_000, d=k).T.copy()
    columns[-1, ::7] = np.inf
    plan = Plan(exact=500, budgets=(Budget(64, 16),) * k)
    expected = tabulate(columns, None, plan)
    for constant, value in {"_PILOT_ROWS": 300, "BLOCK": 1024, "_MAX_LOST": 700}.items():
        monkeypatch.setattr(tables, constant, value)
    found = tabulate(columns, None, plan)
    assert (found.grids, found.counts.tolist()) == (expected.grids, expected.counts.tolist())
    np.testing.assert_allclose(found.points, expected.points, rtol=1e-13)


def test_a_grid_is_the_finest_within_its_budget():
    x = np.random.default_rng(0).uniform(100, 200, 5000)
    widths = BitGrid.fitted(x, Budget(linear=1000, relative=2)).widths(x)
    assert set(widths) == {1 / 8}  # 800 cells, where 1/16 would take 1600
    widths = BitGrid.fitted(x, Budget(linear=1, relative=80)).widths(x)
    assert (widths == np.where(x < 128, 1, 2)).all()  # 28 + 36 cells


def test_empty_and_constant_chunks_are_judged_only_in_total():
    first = summarize([[1, 2], [1, 2]], bounds=(0, 9), resolution=[1, 0], names=["a", "b"])
    empty = summarize([], like=first)
    with pytest.raises(ValueError, match="no rows"):
        empty.check()
    with pytest.raises(ValueError, match="Column 'a' is constant: 2 of 2 rows"):
        (first + empty).check()
    total = sum([empty, first, summarize([[3, 4]], like=first)])
    total.check()
    assert (total.n, total.names, total.bounds) == (3, ("a", "b"), (0, 9))
    assert [total.column(i).resolution for i in range(2)] == [1, 0]


def test_summaries_of_different_things_do_not_add():
    frame = pd.DataFrame({"a": [1, 2], "b": [1, 2]})
    first = summarize(frame)
    with pytest.raises(ValueError, match="different names"):
        first + summarize(frame[["b", "a"]], like=first)
    with pytest.raises(ValueError, match="different bounds"):
        first + summarize(frame, bounds=(0, 5))
    with pytest.raises(ValueError, match="different resolution"):
        first + summarize(frame, resolution=0)


def test_a_summary_takes_on_new_settings():
    first = summarize([[1, 2], [2, 4], [3, 5]], bounds=(0, None))
    assert (summarize(first).bounds, first.column(0).resolution) == ((0, np.inf), 1)
    second = summarize(first, bounds=(1, 5), resolution=0)
    assert (second.bounds, second.column(0).resolution) == ((1, 5), 0)
    with pytest.raises(ValueError, match="outside the bounds"):
        summarize(first, bounds=(0, 4))
    with pytest.raises(ValueError, match="counts already"):
        summarize(first, counts=[1, 1, 1])


@pytest.mark.parametrize("resolution", [-1, np.nan, np.inf, "fine", None, True, [1, 1, 1]])
def test_a_bad_resolution_is_refused(resolution):
    with pytest.raises(ValueError, match="resolution must be"):
        summarize([[1, 2], [3, 4]], resolution=resolution)


def test_a_summary_is_small_and_so_is_its_making():
    rows = draw("normal", 4_000_000)
    tracemalloc.start()
    summary = summarize(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    saved = pickle.dumps(summary)
    assert peak < rows.nbytes
    assert len(saved) < 2e6
    assert_same(pickle.loads(saved), summary)


def test_a_column_of_two_values_takes_the_rounding_of_the_others():
    upper = np.arange(2, 42) / 20
    on, off = (summarize(np.column_stack([[0, low] * 20, upper])) for low in (0.05, 0.07))
    assert on.column(0).resolution == pytest.approx(0.05)
    assert off.column(0).resolution == 0


@pytest.mark.parametrize("name", ["normal", "rounded"])
@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ([np.nan, 1, 2], "missing"),
        ([0, 1, -np.nan], "missing"),
        ([-np.inf, 0, 1], "infinite"),
        ([0, 1e308, 1e308], "beyond"),
        ([0, 2, 1], "out of order"),
        ([-11, 0, 1], "outside the bounds"),
    ],
)
def test_the_one_pass_finds_every_bad_row(name, row, problem):
    rows = draw(name, 300_000, d=3)
    rows[123_456::50] = row
    with pytest.raises(ValueError, match=f"3531 of 300000 rows are {problem}.* row 123456"):
        summarize(rows, bounds=(-10, None))
    counts = (rows != row).all(axis=1) & ~np.isnan(rows).any(axis=1)
    assert_same(summarize(rows, counts=counts), summarize(rows[counts]))
