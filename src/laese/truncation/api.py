"""`fit_truncated`."""

from dataclasses import replace
from typing import Any

from laese.fitting.cells import Step
from laese.fitting.summary import check_resolution
from laese.laws.arguments import Bounds
from laese.numerics.threads import one_blas_thread
from laese.truncation.independence import Independence, concordance_of
from laese.truncation.latent import fit_latent
from laese.truncation.law import LatentLaw
from laese.truncation.rows import Closed
from laese.truncation.sample import Sample
from laese.truncation.summary import Read, Settings, TruncatedSummary, columns_of, read_rows


def fit_truncated(
    value: Any,
    *,
    window: tuple[Any, Any] = (None, None),
    event: Any = None,
    until: Any = None,
    counts: Any = None,
    resolution: Step = "auto",
    bounds: Bounds = None,
    closed: Closed = "auto",
    name: str | None = None,
    unit: str | None = None,
) -> LatentLaw:
    """The smooth law of a quantity that was seen only when it fell inside its window.

    Each column is (n,): numbers, durations or dates, in an array, a list, a series or a Dask
    collection, which is not gathered. `value` may instead be a `summarize_truncated`. The cost is
    one pass over the rows, and then does not depend on n.

    window: (low, high). A row is in the data only because low <= value <= high. Each limit is a
        column, one value for all rows, or None; a row with no limit has an infinite one.
    event: 0 or False where the true value is above `value`, else 1.
    until: the true value lies above `value` and up to `until`, unless the two are equal. A value
        of -inf makes the row left-censored.
    counts: how often each row was seen.
    resolution: the step to which values were rounded, or 0 for none.
    bounds: the known support, with None for an open side.
    closed: which limits admit a tie: "both", "left", "right" or "neither". By default the smooth
        fit learns it from the ties, and the step estimate takes late entry alone as strict.
    name, unit: for summaries and plots. Durations and dates are counted in `unit`, days by default.

    >>> import numpy as np
    >>> delay, limit = np.random.default_rng(0).gamma([[3], [4]], size=(2, 100_000))
    >>> seen = delay <= limit
    >>> law = fit_truncated(delay[seen], window=(None, limit[seen]))
    >>> round(law.naive.median(), 1), round(law.median(), 1)  # the true median is 2.67
    (2.1, 2.7)
    """
    (step,) = check_resolution(resolution, 1)
    columns = columns_of(value, window, event, until, counts)
    if not isinstance(value, TruncatedSummary):
        read = read_rows(columns, Settings(bounds, closed, name, unit))
    elif closed == "auto" and all(x is None for x in (*window, event, until, counts, bounds, unit)):
        read = Read(
            replace(value, axis=replace(value.axis, name=name or value.axis.name)), None, None
        )
    else:
        raise ValueError(
            "A summary already holds its windows, events, counts, bounds and unit. "
            "Give those to summarize_truncated, and only resolution or name here."
        )
    sample = Sample.of(read.summary, step)
    if sample.flaw:
        raise ValueError(sample.flaw)
    with one_blas_thread():
        test = Independence(sample, concordance_of(sample))
        law = LatentLaw(sample, fit_latent(sample, test.rejected), test.result)
    return law if sample.exact else replace(law, all_rows=read.rows, counts=read.counts)
