"""Time every public call beside its peer, in one run, and print Markdown tables.

    python benchmarks/speed.py                   every group but the 100 million rows
    python benchmarks/speed.py large commands    these groups
    python benchmarks/speed.py --huge            only the 100 million rows (4 GB of temporary files)
    python benchmarks/speed.py --largest 1e5     a trial at reduced sizes

The peers come with the `bench` extra, but for `mixture` and `ssden`, which are in ../shared.
`ssden` needs R's gss, with Rscript on PATH or in $RSCRIPT. A missing peer is skipped.
"""

import argparse
import inspect
import os
import time
import warnings
from collections import Counter
from contextlib import chdir
from functools import partial
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import speed_inputs as inputs
import speed_timing as timing
from scipy import stats
from speed_inputs import FORMS, rows
from speed_timing import Row, attempt, clock, first_use, python, race, scaled, versus
from truncated_laws import KINDS
from truncated_peers import surpyval_spline

import laese

fit = partial(laese.fit, bounds=(0, 1))
LAESE = ("-m", "laese")
BOUNDS = ("--bounds", "0,1")
SMALL_FIT = """
import timeit, numpy, laese
x = numpy.load("rows.npy")
print(min(timeit.repeat(lambda: laese.{}, number=1, repeat=5)))
"""
NUMBA_START = """
import time, numpy
start = time.perf_counter()
import numba

@numba.njit(cache=True)
def first(x):
    return x[0]

first(numpy.ones(1))
print(time.perf_counter() - start)
"""


def sized(label, n):
    return f"{label}, n = {n:,}"


def fitted(form):
    return fit(rows(form, 1000))


def fit_sample(sample):
    return laese.fit_truncated(sample.value, **sample.arguments)


def fit_late_entry(columns):
    value, entry, event = columns
    return laese.fit_truncated(value, window=(entry, None), event=event)


def command(*arguments):
    return clock(python, *LAESE, *arguments)


def small(top):
    """Fits of 1,000 pairs. `ssden` is run once a law, and timed inside R."""
    samples = attempt(partial(inputs.yardstick_samples, 1000))
    if isinstance(samples, str):
        yield Row("`fit`", "reference laws", samples)
    else:
        calls = fit, partial(fit, method=laese.Aggregate()), inputs.mixture
        times = [race(*(clock(call, x) for call in calls), inputs.ssden_clock(x)) for x in samples]
        smooth, aggregate, mixture, ssden = map(timing.geometric_mean, zip(*times, strict=True))
        label = f"{len(samples)} reference laws, geometric mean"
        yield Row("`fit`", label, smooth, "`mixture`", mixture, 1 / 2)
        yield Row("`fit`", label, smooth, "`ssden`", ssden, 1 / 50)
        yield Row("`Aggregate`", label, aggregate, "`mixture`", mixture, 1 / 5)
    for label, form, bounds in [
        ("product form", "product form", (0, 1)),
        ("product form, no bounds", "product form", None),
        ("rounded", "rounded", (0, 1)),
    ]:
        x = rows(form, 1000)
        peer = "`mixture`", clock(inputs.mixture, x), 1 / 2
        yield from versus("`fit`", label, clock(laese.fit, x, bounds=bounds), peer)


def linked(top):
    """Fits of linked pairs, with no bounds. The peer gets them scaled into (0, 1)."""
    makers = {"shrinking gaps": partial(rows, "linked"), "narrow gaps": inputs.narrow_gaps}
    makers |= {name: partial(inputs.real_pair, name) for name in inputs.REAL_PAIRS}
    for label, make in makers.items():
        if isinstance(x := attempt(partial(make, 1000)), str):
            yield Row("`fit`", label, x)
            continue
        label = sized(label, len(x))
        if not attempt(lambda x=x: laese.fit(x).summary()["linked"]):
            label += " (no link was chosen)"
        peer = "`mixture`", clock(inputs.mixture, inputs.into_unit_interval(x)), 1
        yield from versus("`fit`", label, clock(laese.fit, x), peer)


def large(top):
    """Fits of many pairs. Memory is the peak resident size over that of loading the rows.

    The last row shows why the pass is not compiled: Numba takes longer to load a cached kernel.
    """
    load = "import numpy; from laese import fit; x = numpy.load('rows.npy')"

    def beyond_input():
        whole = timing.peak_megabytes("-c", f"{load}; fit(x, bounds=(0, 1))")
        return whole - timing.peak_megabytes("-c", load)

    for form in FORMS:
        x, label = rows(form, top), sized(form, top)
        histogram = "`np.histogram`", clock(inputs.histograms, x), 2
        kernel = "`FFTKDE`", clock(inputs.fft_kde, x), 1 / 8
        yield from versus("`fit`", label, clock(fit, x), histogram, kernel)
        np.save("rows.npy", x)
        yield Row("`fit`, memory", label, attempt(beyond_input), "limit", 100, 1, "MB")
    Path("start.py").write_text(NUMBA_START)
    attempt(partial(python, "start.py"))  # which fills the cache
    ours = clock(laese.summarize, rows("product form", top))
    peer = "Numba's start-up", lambda: float(python("start.py")), None
    yield from versus("`summarize`", sized("product form", top), ours, peer)


def evaluation(top):
    """Methods of a law of two columns. OpenTURNS is timed on 500 points, and scaled up."""
    normal, gamma = stats.multivariate_normal([0.3, 0.6], [[2, 1], [1, 2]]), stats.gamma(2.5)
    rng, n, corners = np.random.default_rng(0), top // 10, min(top // 10, 10_000)
    draws = clock(rng.multivariate_normal, normal.mean, normal.cov, top)
    levels, values = rng.random(n), gamma.rvs(n, random_state=rng)

    def openturns(count, method, argument):
        seconds = first_use(inputs.maximum_entropy, methodcaller(method, argument))
        return "OpenTURNS", scaled(count / 500, seconds)

    def known():
        return laese.from_marginals(inputs.beta_marginals())

    points = known().rvs(max(corners, 500), random_state=0)
    their_cdf = openturns(corners, "computeCDF", points[:500])
    for form in FORMS:
        x = rows(form, top)
        for method, argument, peer, target in [
            ("logpdf", x, ("SciPy's normal", clock(normal.logpdf, x)), 1),
            ("rvs", top, ("NumPy's normal", draws), 2),
            ("cdf", x[:corners], their_cdf, 1 / 10),
        ]:
            ours = first_use(partial(fitted, form), methodcaller(method, argument))
            label = sized(form, corners if method == "cdf" else top)
            yield from versus(f"`{method}`", label, ours, (*peer, target))
        for method, argument, theirs in [("cdf", x[:n, 1], values), ("ppf", levels, levels)]:
            call = methodcaller(method, argument)
            ours = first_use(partial(fitted, form), lambda law, call=call: call(law.marginal(1)))
            peer = "`gamma(2.5)`", clock(getattr(gamma, method), theirs), 1 / 2
            yield from versus(f"`marginal(1).{method}`", sized(form, n), ours, peer)
    for method, argument, count, peer in [
        ("rvs", n, n, (*openturns(n, "getSample", 500), 1 / 500)),
        ("cdf", points[:corners], corners, (*their_cdf, 1 / 10)),
    ]:
        ours = first_use(known, methodcaller(method, argument))
        yield from versus(f"`from_marginals(...).{method}`", sized("betas", count), ours, peer)


def truncated(top):
    """`fit_truncated` with its test of independence, on the laws that the peer can fit."""
    for kind in KINDS:
        samples = [inputs.truncated(kind, 1000, law=law) for law in range(3)]
        times = [race(clock(fit_sample, x), clock(surpyval_spline, x)) for x in samples]
        times = [pair for pair in times if not isinstance(pair[1], str)] or times
        ours, theirs = map(timing.geometric_mean, zip(*times, strict=True))
        label = sized(f"{kind}, geometric mean of {len(times)} laws", 1000)
        yield Row("`fit_truncated`", label, ours, "SurPyval's spline", theirs, 1 / 10)
    n = top // 10
    fewer = inputs.truncated("left", n // 20)  # all the rows would take it minutes
    spline = "SurPyval's spline on only a twentieth", clock(surpyval_spline, fewer), 1 / 10
    for label, rounding, more in [
        ("left, censored", None, [spline]),
        ("left, censored, rounded", "none", []),
    ]:
        x = inputs.truncated("left", n, rounding)
        peer = "lifelines' Kaplan-Meier", clock(inputs.kaplan_meier, x), 1 / 2
        yield from versus("`fit_truncated`", sized(label, n), clock(fit_sample, x), peer, *more)


def scaling(top):
    """Ten times the rows, beside the same call on a tenth of them."""
    sizes = [10**power for power in range(2, 8) if 10**power <= top]
    series = [("`fit`", form, [clock(fit, rows(form, top)[:n]) for n in sizes]) for form in FORMS]
    columns = inputs.late_entry(top)
    clocks = [clock(fit_late_entry, columns[:, :n]) for n in sizes]
    for call, label, each in [*series, ("`fit_truncated`", "left, censored", clocks)]:
        times = race(*each)
        yield Row(call, sized(label, sizes[0]), times[0])
        for n, tenth, ours in zip(sizes[1:], times, times[1:], strict=False):
            yield Row(call, sized(label, n), ours, "a tenth", tenth, 10)


def dimensions(top):
    """More columns, beside the same call on two."""
    n, counts = min(top // 100, 10_000), (2, 1, 3, 10, 50)
    for form in FORMS:
        times = race(*(clock(fit, inputs.simulate(form, n, d)) for d in counts))
        for d, ours in sorted(zip(counts, times, strict=True)):
            label = sized(f"{form}, d = {d}", n)
            yield Row("`fit`", label, ours, "d = 2", times[0], 100 if d == 50 else None)


def others(top):
    """The calls that have no peer. Laws are fitted to 1,000 rows, and evaluated at 100 points."""
    x, many, grid = rows("product form", 1000), top // 10, np.linspace(0.2, 0.8, 100)
    reference, ages = fitted("product form"), 10 * grid
    columns = inputs.late_entry(many)
    common = {
        "summary": methodcaller("summary"),
        "save": methodcaller("save", "law.json"),
        "load": lambda law: laese.load("law.json"),
        "report": methodcaller("report", "page.html"),
        "plot": lambda law: (law.plot(), plt.close("all")),
        "rvs": lambda law: (law.given(high=8) if hasattr(law, "given") else law).rvs(100),
    }
    joint = {name: methodcaller(name) for name in ("mean", "cov", "entropy")} | {
        "kl": methodcaller("kl", reference),
        "conditional": lambda law: law.conditional({0: 0.4}).median(),
        "marginal(0).band": lambda law: law.marginal(0).band("pdf", grid),
        "marginal(0).to_scipy": lambda law: law.marginal(0).to_scipy().cdf(grid),
        "to_openturns": lambda law: law.to_openturns().getSample(100),
    }
    factor = {"factor(0).band": lambda law: law.factor(0).band("pdf", grid)}
    latent = {name: methodcaller(name, ages) for name in ("cdf", "pdf", "hazard")} | {
        "ppf": methodcaller("ppf", grid),
        "band": methodcaller("band", "cdf", ages),
        "given": lambda law: law.given(high=8).mean(),
        "empirical": lambda law: law.empirical.cdf(ages),
        "total": methodcaller("total"),
        "sensitivity": methodcaller("sensitivity"),
    }
    for label, make, calls in [
        ("product form", partial(fitted, "product form"), joint | factor),
        ("linked", partial(fitted, "linked"), joint),
        ("left, censored", partial(fit_late_entry, columns[:, :1000]), latent),
    ]:
        for name, call in (calls | common).items():
            yield from versus(f"`{name}`", label, first_use(make, call))

    chunk, (value, entry, event) = rows("product form", top)[:many], columns
    summary, betas = laese.summarize(chunk), inputs.beta_marginals()
    summarize_truncated = partial(laese.summarize_truncated, window=(entry, None), event=event)
    for name, label, ours in [
        ("FixedDegree", sized("product form", 1000), clock(fit, x, method=laese.FixedDegree())),
        ("FixedDegree", sized("product form", many), clock(fit, chunk, method=laese.FixedDegree())),
        ("Aggregate", sized("product form", many), clock(fit, chunk, method=laese.Aggregate())),
        ("from_factors", "betas", clock(laese.from_factors, betas)),
        ("from_marginals", "betas", clock(laese.from_marginals, betas)),
        (
            "fit",
            sized("a Dask array of ten chunks", top),
            clock(inputs.fit_in_dask, rows("product form", top)),
        ),
        ("OrderedDensityEstimator.fit", sized("product form", 1000), clock(inputs.estimate, x)),
        ("summarize", sized("product form", many), clock(laese.summarize, chunk)),
        ("Summary + Summary", sized("product form", many), clock(sum, [summary, summary])),
        ("summarize_truncated", sized("left, censored", many), clock(summarize_truncated, value)),
    ]:
        yield from versus(f"`{name}`", label, ours)


def commands(top):
    """Whole processes. `pandas.read_csv` is timed alone, with no start-up."""
    start_up = "`import scipy.stats`", clock(python, "-c", "import scipy.stats"), 1.5
    for form in FORMS:
        for n, peer in [
            (1000, start_up),
            (top, ("`pandas.read_csv`", clock(inputs.read_csv, "rows.csv"), 1 / 2)),
        ]:
            inputs.write_table(Path("rows.csv"), rows(form, n))
            ours = command("fit", "rows.csv", *BOUNDS)
            yield from versus("`laese fit`", sized(f"{form}, CSV", n), ours, peer)
    many, late = top // 10, "--value value --window-from entry --event event"
    for name, n in [("small", 1000), ("large", many)]:
        inputs.write_table(Path(f"{name}.csv"), rows("product form", top)[:n])
        names = "value", "entry", "event"
        inputs.write_table(Path(f"{name}-late.csv"), inputs.late_entry(n).T, names)
    inputs.write_table(Path("rows.parquet"), rows("product form", top))
    for n, line in [
        (top, "fit rows.parquet"),
        (1000, "fit small.csv -o law.json --report page.html"),
        (1000, "sample law.json -n 1000 -o draws.csv"),
        (many, f"sample law.json -n {many} -o draws.csv"),
        (1000, "score law.json small.csv"),
        (many, "score law.json large.csv"),
        (1000, f"truncated small-late.csv {late}"),
        (many, f"truncated large-late.csv {late}"),
    ]:
        yield from versus(f"`laese {line}`", f"n = {n:,}", command(*line.split()))
    yield from versus("`laese study`", "2 repeats", command("study", "--repeats", "2"))


def threads(top):
    """BLAS on all cores and on one, in separate processes. The target allows a tenth for noise."""

    def on(count, call):
        names = "OMP", "OPENBLAS", "MKL"
        environment = {f"{name}_NUM_THREADS": str(count) for name in names}
        return lambda: float(python("-c", SMALL_FIT.format(call), **environment))

    cores = os.cpu_count()
    for form, call in [
        ("product form", "fit(x, bounds=(0, 1))"),
        ("linked", "fit(x, bounds=(0, 1))"),
        ("product form", "fit_truncated(x[:, 0], window=(None, x[:, 1]))"),
    ]:
        np.save("rows.npy", rows(form, 1000))
        name, peer = call.partition("(")[0], ("one thread", on(1, call), 1.1)
        yield from versus(f"`{name}`, {cores} threads", sized(form, 1000), on(cores, call), peer)


def huge(top):
    """A folder of ten files, streamed once through the command line."""
    for suffix in ("parquet", "csv"):
        with TemporaryDirectory(dir=".") as folder:
            for part in range(10):
                x = inputs.simulate("product form", top, seed=part)
                inputs.write_table(Path(folder, f"{part}.{suffix}"), x)
            start = time.perf_counter()
            peak = attempt(partial(timing.peak_megabytes, *LAESE, "fit", folder, *BOUNDS))
            seconds = peak if isinstance(peak, str) else time.perf_counter() - start
        label = sized(f"product form, {suffix}", 10 * top)
        yield Row("`laese fit`", label, seconds)
        yield Row("`laese fit`, memory", label, peak, "limit", 500, 1, "MB")


USUAL = small, linked, large, evaluation, truncated, scaling, dimensions, others, commands, threads


def main():
    groups = {group.__name__: group for group in USUAL}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(groups))
    parser.add_argument("--huge", action="store_true", help="stream 100 million rows")
    parser.add_argument("--largest", type=float, choices=(1e5, 1e6, 1e7), default=1e7)
    args = parser.parse_args()
    if unknown := set(args.groups) - set(groups):
        parser.error(f"no group {', '.join(unknown)}; choose from {', '.join(groups)}")
    chosen = [groups[name] for name in args.groups] + [huge] * args.huge or USUAL
    inputs.import_peers()
    plt.switch_backend("agg")
    warnings.simplefilter("ignore")  # the peers have many

    print(timing.machine(), timing.METHOD, sep="\n\n")
    if args.largest < 1e7:
        print("\nSizes are reduced. The targets were set for the full ones.")
    verdicts, start = [], time.perf_counter()
    for group in chosen:
        print(f"\n### {group.__name__.capitalize()}\n\n{inspect.getdoc(group)}\n")
        with TemporaryDirectory() as folder, chdir(folder):
            verdicts += timing.print_table(group(int(args.largest)))
    counts = [f"{count} {verdict}" for verdict, count in Counter(verdicts).items() if verdict]
    print(
        f"\nTargets: {', '.join(counts) or 'none'}. Run time: {time.perf_counter() - start:.0f} s."
    )


if __name__ == "__main__":
    main()
