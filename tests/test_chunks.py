import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from test_summary import assert_same, draw

from laese import fit, fit_truncated, summarize
from laese.errors import RowError
from laese.fitting.chunks import map_reduce
from laese.fitting.samples import check_sample

ROWS = draw("normal", 3000, d=3)
COUNTS = np.arange(len(ROWS)) % 4
FRAME = pd.DataFrame(ROWS, columns=["a", "b", "c"])


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("chunks", [(100, 3), (700, 2), -1])
def test_an_array_gives_the_summary_of_its_rows(scheduler, chunks):
    with dask.config.set(scheduler=scheduler):
        assert_same(summarize(da.from_array(ROWS, chunks=chunks)), summarize(ROWS))


@pytest.mark.parametrize(
    "counts",
    [
        COUNTS,
        COUNTS.tolist(),
        da.from_array(COUNTS, chunks=700),
        da.from_array(COUNTS, chunks=450),
        dd.from_pandas(pd.Series(COUNTS), npartitions=4),
        dd.from_pandas(pd.Series(COUNTS), npartitions=7),
    ],
)
def test_counts_may_be_cut_in_any_way(counts):
    expected = summarize(FRAME, counts=COUNTS)
    array = da.from_array(ROWS, chunks=(700, 3))
    assert_same(summarize(array, counts=counts, names=FRAME.columns), expected)
    assert_same(summarize(dd.from_pandas(FRAME, npartitions=4), counts=counts), expected)
    assert_same(summarize(FRAME, counts=counts), expected)


def test_a_filtered_file_with_empty_partitions(tmp_path):
    table = FRAME.assign(n=COUNTS).sort_values("a")
    dd.from_pandas(table, npartitions=6, sort=False).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).query("a > -0.5")
    expected = summarize(table.query("a > -0.5"), counts="n")
    assert_same(summarize(frame, counts="n"), expected)
    assert_same(summarize(frame[["a", "b", "c"]], counts=frame["n"]), expected)
    assert_same(summarize(frame["a"]), summarize(table.query("a > -0.5")["a"]))


def test_errors_count_rows_from_the_start():
    rows = ROWS.copy()
    rows[[1234, 1250, 2999]] = 3, 2, 1
    with pytest.raises(RowError, match="3 of 3000 rows are out of order; the first is row 1234"):
        summarize(da.from_array(rows, chunks=(100, 3)))
    with pytest.raises(ValueError, match=r"\[3000, 2999\] rows"):
        summarize(da.from_array(rows, chunks=(100, 3)), counts=COUNTS[1:])


def test_a_call_sees_one_chunk_and_whole_scalars():
    def sizes(chunk, label, nothing):
        return [(len(chunk), label, nothing)]

    found = map_reduce(sizes, da.ones(25, chunks=10), "x", None)
    assert found == [(10, "x", None), (10, "x", None), (5, "x", None)]


def test_rows_are_never_gathered_silently():
    with pytest.raises(ValueError, match="not in a Dask collection"):
        check_sample(da.from_array(ROWS))


@pytest.fixture
def deadly(tmp_path):
    """Makes a Dask array on a cluster of two processes, whose twelfth chunk kills one of them."""

    def die_once(block, marker, block_id=None):
        if block_id[0] == 11 and not Path(marker).exists():
            Path(marker).write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    def spread(rows):
        return da.from_array(rows, (5000, -1)).map_blocks(die_once, str(marker), meta=rows[:0])

    marker = tmp_path / "killed"
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path),
    )
    with cluster, Client(cluster):
        yield spread
    assert int(marker.read_text()) != os.getpid()


def test_a_fit_loses_nothing_to_a_worker_killed_mid_run(deadly):
    rows = draw("normal", 100_000)
    model = fit(deadly(rows))
    assert model.diagnostics.n == len(rows)
    assert model.logpdf(rows[:999]) == pytest.approx(fit(rows).logpdf(rows[:999]), abs=1e-6)


def test_a_truncated_fit_loses_nothing_to_a_worker_killed_mid_run(deadly):
    rows = np.exp(draw("normal", 100_000) / 2)
    spread, whole = (fit_truncated(x[:, 1], window=(x[:, 0], None)) for x in (deadly(rows), rows))
    assert spread.sample.n == len(rows)
    assert spread.logpdf(rows[:999, 1]) == pytest.approx(whole.logpdf(rows[:999, 1]), abs=1e-6)
