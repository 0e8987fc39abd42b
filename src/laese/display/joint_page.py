"""The report on a joint law."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from laese.display import page
from laese.display.joint_plots import plot_joint, spread_over
from laese.display.observed import MOST_POINTS, observed
from laese.files import FilePath
from laese.fitting.summary import Summary
from laese.laws.joint import JointLaw
from laese.laws.summaries import SHARES
from laese.laws.univariate import Univariate


def report_joint(
    model: JointLaw,
    path: FilePath,
    data: Any = None,
    *,
    counts: Any = None,
    command: str | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write one self-contained HTML page on a model, drawn over `data` as in `plot_joint`.

    `command` is what reproduces the page, and `notes` are sentences on the data. The page does not
    grow with the rows.

    >>> import laese, pathlib, scipy.stats, tempfile
    >>> model = laese.from_factors([scipy.stats.uniform()], names=["depth"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     report_joint(model, path := pathlib.Path(folder, "depth.html"))
    ...     "The median of depth is 0.500" in path.read_text(encoding="utf-8")
    True
    """
    summary, d = observed(model, data, counts), len(model.names)
    shown = spread_over(d)
    checks = ["check"] * bool(summary) + ["gaps"] * (d > 1)
    page.write(
        "joint.html",
        path,
        notes,
        command=command,
        model=model,
        record=model.diagnostics,
        condition=_condition(model),
        data=summary,
        ties=_ties(summary) if summary and d > 1 else None,
        shares=SHARES,
        columns=[_figures(model.marginal(i)) for i in range(d)],
        shown=[model.names[i] for i in shown],
        most_points=MOST_POINTS,
        corner=page.picture(plot_joint, model, summary, count=len(shown)),
        checks={kind: page.picture(plot_joint, model, summary, kind) for kind in checks},
    )


def _condition(model: JointLaw) -> str:
    ends = zip(("at least", "at most"), model.bounds, strict=True)
    limits = " and ".join(f"{word} {end:.12g}" for word, end in ends if math.isfinite(end))
    if len(model.names) == 1:
        return limits
    return f"values in order, all {limits}" if limits else "values in order"


def _ties(summary: Summary) -> str:
    """How often a column equals the next, as text. A large summary holds a sample of its pairs."""
    pairs = [summary.pair(i) for i in range(summary.d - 1)]
    share = sum(np.average(p.lower == p.upper, weights=p.counts) for p in pairs)
    if all(pair.exact for pair in pairs):
        return f"{summary.n * share:,.0f}"
    return f"about {float(f'{100 * share:.2g}'):g} in 100 rows"


def _figures(law: Univariate) -> dict[str, Any]:
    """A column's figures as text, to about a hundredth of its interquartile range or finer."""
    spread = float(np.ptp(law.ppf([0.25, 0.75]))) or 1.0
    band = None if law.errors is None else np.array(law.band("ppf", SHARES))
    if band is not None:  # a narrow interval needs more digits, or its ends would look alike
        spread = min(spread, 10 * float(np.ptp(band, axis=0).min())) or spread
    decimals = 2 - math.floor(math.log10(spread))

    def text(x: float) -> str:
        if not math.isfinite(x):
            return "not finite"
        if -9 < decimals < 9 and abs(x) < 1e15:
            return f"{x:z.{max(decimals, 0)}f}"
        return f"{x:.{min(max(decimals + math.floor(math.log10(abs(x) or 1)), 2), 16)}e}"

    return {
        "name": law.name,
        "mean": text(law.mean()),
        "std": text(law.std()),
        "quantiles": dict(zip(SHARES, map(text, law.ppf(SHARES)), strict=True)),
        "intervals": {}
        if band is None
        else {p: f"{text(a)} to {text(b)}" for p, (a, b) in zip(SHARES, band.T, strict=True)},
    }
