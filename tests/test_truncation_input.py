"""What `fit_truncated` accepts and refuses: dates, ties, bad rows, chunks and Dask."""

import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from truncation_examples import cdf_error, late_entry, windowed

import laese

T = np.linspace(0.2, 6, 30)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (
            [1, 2, 3],
            {"window": ([0, 2.5, 4], None)},
            r"2 of 3 .* row 1 \(value 2, low 2.5\).*duration",
        ),
        ([1, 2, 3], {"window": (None, [5, 5, 2.9])}, "outside the window; it is row 2"),
        ([1, 2, 3], {"window": (2, None), "event": [0, 1, 1]}, "outside the window; it is row 0"),
        ([1, 2, 3], {"window": (5, 0)}, "low above high"),
        ([1, np.nan, 3], {}, "missing a value .* row 1"),
        ([1, np.inf, 3], {}, "infinite; it is row 1"),
        ([1, 2, 3], {"window": (None, [4, np.nan, 5])}, "missing a limit .* inf"),
        ([1, 2, 3], {"event": [0, 2, 1]}, "not 0 or 1; it is row 1"),
        ([1, 2, 3], {"event": [0, 0, 0]}, "All 3 rows are censored"),
        ([1, 2, 3], {"until": [2, 1, 3]}, "`until` below the value; it is row 1"),
        ([1, 2, 3], {"until": [2, np.nan, 3]}, "missing `until`"),
        ([1, 2, 3], {"window": ([0, 1], None)}, "3 values, but low has 2"),
        ([1, 2, 3], {"window": 3}, r"pair \(low, high\)"),
        ([1, 2, 3], {"window": (None, [1, 2, 3])}, "All 3 values equal a limit"),
        ([1, 2, 3], {"window": ([1, 0, 0], None), "closed": "right"}, "on an edge .* row 0"),
        ([1, 2, 3], {"closed": "open"}, "closed must be one of"),
        ([1, 2, 3], {"counts": [1, -1, 1]}, "whole number"),
        ([1, 2, 3], {"resolution": -1}, "resolution must be"),
        ([1, 2, 30], {"bounds": (0, 10)}, "outside the bounds .* row 2"),
        ([1] + [3] * 5, {"window": (None, 3), "event": [1] + [0] * 5}, "end of follow-up"),
        ([2, 2, 2], {}, "constant"),
        ([], {}, "no rows"),
        (["a", "b"], {}, "not text"),
        (np.ones((3, 2)), {}, "one column"),
        (np.array([1, 2], "m8[D]"), {"window": (None, 5)}, "unit is not known"),
        (np.array([1, 2], "m8[D]"), {"window": (None, np.datetime64("2020"))}, "Subtract a date"),
        (np.array([1, "NaT"], "m8[D]"), {}, "missing a value"),
        (np.array([1, 2], "m8[D]"), {"unit": "moons"}, "unit of durations must be"),
    ],
)
def test_bad_input_is_refused(value, options, message):
    with pytest.raises(ValueError, match=message):
        laese.fit_truncated(value, **options)


def test_a_row_with_count_zero_is_absent_however_bad():
    law = laese.fit_truncated([1, 2.5, np.nan, 9], window=(None, 5), counts=[1, 2, 0, 0])
    assert law.summary()["rows"]["used"] == 3


@pytest.mark.parametrize("saved", [np.asarray, np.float32, lambda years: years.round(6)])
def test_months_as_years_keep_their_ties(saved):
    x, (_, high) = windowed(600, "right")
    months, waited = np.round(12 * x), np.round(12 * (8 - high))
    whole = laese.fit_truncated(months, window=(None, 96 - waited))
    years = laese.fit_truncated(saved(months / 12), window=(None, 8 - saved(waited / 12)))
    assert years.summary()["rows"] == whole.summary()["rows"]
    assert years.empirical.cdf(T + 0.001) == pytest.approx(whole.empirical.cdf(12 * T + 0.012))
    assert years.independence.pvalue == pytest.approx(whole.independence.pvalue)
    assert years.cdf(T) == pytest.approx(whole.cdf(12 * T), abs=1e-3)


def test_durations_are_counted_in_the_stated_unit():
    x, (_, high) = windowed(600, "right")
    delay = pd.Series(pd.to_timedelta(np.round(7 * x), "D"), name="delay")
    limit = pd.to_timedelta(np.round(7 * high), "D")
    days = laese.fit_truncated(delay, window=(None, limit))
    weeks = laese.fit_truncated(
        [d.to_pytimedelta() for d in delay], window=(0, limit), unit="weeks"
    )
    assert (days.label, weeks.label) == ("delay (days)", "value (weeks)")
    assert days.cdf(np.timedelta64(2, "W")) == days.cdf(14)
    assert weeks.empirical.cdf(datetime.timedelta(14)) == pytest.approx(days.empirical.cdf(14))
    assert weeks.median() == pytest.approx(days.median() / 7, rel=0.01)
    assert " days (95% interval" in str(days)


def test_dates_are_shown_as_dates():
    exits, entry, event = late_entry(300)
    start = pd.Timestamp("2020-01-01", tz="UTC")
    died, entered = (
        pd.Series(start + pd.to_timedelta(np.ceil(30 * t), "D")) for t in (exits, entry)
    )
    law = laese.fit_truncated(died, window=(entered, None), event=event, name="death")
    assert "The median of death is 2020-03-" in str(law)
    assert law.cdf(datetime.date(2020, 3, 1)) == law.cdf(np.datetime64("2020-03-01"))


@pytest.fixture(scope="module")
def many():
    """More distinct rows than a summary keeps, and their law."""
    exits, entry, event = late_entry(60_000)
    return exits, entry, event, laese.fit_truncated(exits, window=(entry, None), event=event)


def test_the_step_estimate_stays_exact_on_many_rows(many):
    exits, entry, event, law = many
    points = np.sort(exits[event])
    at_risk = np.sort(entry).searchsorted(points) - np.sort(exits).searchsorted(points)
    errors = np.abs(law.empirical.sf(points) - np.cumprod(1 - 1 / at_risk))
    assert np.quantile(errors, 0.99) < 1e-8  # a few values lie close enough to count as ties
    assert cdf_error(law) < 0.01
    assert "bins" in law.independence.verdict


def test_summaries_of_chunks_add_up(many):
    exits, entry, event, law = many
    chunks = np.split(np.argsort(exits), [0, 100, 20_000])
    parts = [
        laese.summarize_truncated(exits[c], window=(entry[c], None), event=event[c]) for c in chunks
    ]
    merged = laese.fit_truncated(sum(parts))
    assert merged.logpdf(T) == pytest.approx(law.logpdf(T), abs=1e-6)
    assert merged.independence.pvalue == pytest.approx(law.independence.pvalue)
    assert merged.empirical.cdf(T) == pytest.approx(law.empirical.cdf(T), abs=5e-4)
    with pytest.raises(ValueError, match="already holds"):
        laese.fit_truncated(parts[1], window=(0, None))
    with pytest.raises(ValueError, match="differ in closed"):
        parts[1] + laese.summarize_truncated([1, 2], closed="both")


def test_cells_of_double_windows_keep_the_law():
    x, (low, high) = windowed(120_000, "double")
    law = laese.fit_truncated(laese.summarize_truncated(x, window=(low, high)))
    assert not law.sample.exact
    assert cdf_error(law) < 0.01
    assert law.empirical.problem is None
    assert law.empirical.cdf(T) == pytest.approx(law.cdf(T), abs=0.01)


@pytest.mark.parametrize("order", ["as drawn", "sorted"])
def test_summaries_of_narrow_windows_add_up_and_stay_small(order):
    rng = np.random.default_rng(0)
    low = rng.normal(3, 4, 200_000)
    high = low + rng.uniform(0, 1, len(low))
    x = rng.uniform(low, high)
    whole = laese.summarize_truncated(x, window=(low, high))
    rows = np.argsort(x) if order == "sorted" else np.arange(len(x))
    chunks = np.split(rows, [100, 20_000, 40_000, 90_000])
    merged = sum(laese.summarize_truncated(x[c], window=(low[c], high[c])) for c in chunks)
    assert merged.margins[0].narrow.grids == whole.margins[0].narrow.grids
    assert len(whole.margins[0].narrow.counts) <= 2**15
    expected = laese.fit_truncated(whole).logpdf(T)
    assert laese.fit_truncated(merged).logpdf(T) == pytest.approx(expected, abs=1e-6)


def test_dask_columns_give_the_same_law(many):
    dd = pytest.importorskip("dask.dataframe")
    exits, entry, event, law = many
    frame = dd.from_pandas(pd.DataFrame({"age": exits, "entry": entry, "died": event}), 3)
    spread = laese.fit_truncated(frame.age, window=(frame.entry, None), event=frame.died)
    assert spread.name == "age"
    assert spread.logpdf(T) == pytest.approx(law.logpdf(T), abs=1e-6)


def test_a_bad_row_in_a_dask_array_is_named():
    da = pytest.importorskip("dask.array")
    x = np.arange(100.0)
    with pytest.raises(ValueError, match="1 of 100 rows is outside the window; it is row 99"):
        laese.fit_truncated(da.from_array(x, chunks=30), window=(None, np.full(100, 98.5)))


def test_a_law_saved_without_the_shares_of_its_blurred_windows_keeps_its_total(tmp_path):
    x, window = windowed(120_000, "double")
    law = laese.fit_truncated(x.round(2), window=tuple(np.round(window, 2)))
    assert law.sample.blurred
    assert law.fit.shares
    replace(law, fit=replace(law.fit, shares=())).save(tmp_path / "law.json")
    found = laese.load(tmp_path / "law.json").total().estimate
    assert found == pytest.approx(law.total().estimate, rel=0.005)
