import base64
import html
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from display_examples import censored, collapsing, delays, flaws
from scipy import stats

import laese
from laese.display import report_latent
from laese.laws.diagnostics import Diagnostics, TripleCheck

HOSTILE = "</title><script>document.title=1</script><img src=x.png> {{7*7}} $^$ 深\x00" + "W" * 150
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def words(path):
    body = path.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_a_latent_report_has_every_part_in_order_and_survives_a_file(path, tmp_path):
    law, found = delays(), delays().summary()
    options = {"command": "laese truncated a.csv", "notes": ["Set aside 3 rows."]}
    law.report(path, **options)
    parts = [
        found["headline"],
        found["sampling_rule"],
        "Set aside 3 rows.",
        f"rows used {found['rows']['used']} censored 0",
        "Hazard of delay",
        f"50% {law.median():.4g}",
        found["independence"]["verdict"],
        "as reported",
        *(row["change"] for row in law.sensitivity()),
        f"laese {laese.__version__} with this command: laese truncated a.csv",
        "Lynden-Bell, D. (1971)",
    ]
    assert re.search(".*".join(map(re.escape, parts)), words(path))
    assert "Turnbull" not in words(path)

    law.save(tmp_path / "law.json")
    laese.load(tmp_path / "law.json").report(tmp_path / "again.html", **options)
    assert (tmp_path / "again.html").read_bytes() == path.read_bytes()


def test_what_is_not_identified_is_no_number(path):
    censored().report(path)
    assert "50% not reached not reached not reached" in words(path)
    assert not re.search(r"\b(nan|inf|None)\b", words(path))


def test_groups_stand_side_by_side_with_their_cautions(path):
    report_latent({"early": collapsing(), "late": collapsing().given(low=3)}, path)
    text = words(path)
    assert "The groups rest on different conditions" in text
    assert text.count("step estimate collapses at 1:") == 1
    # The step estimate has a column only where it stands.
    assert re.findall(r"share smooth 95% interval (\S+)", text) == ["naive", "product-limit"]


def test_a_joint_report_gives_the_medians_with_their_intervals(path):
    model, rows = flaws()
    model.report(path, rows)
    shown = re.search(r"median of depth is (\S+) \(95% interval (\S+) to (\S+)\)", words(path))
    depth = model.marginal(0)
    expected = [depth.median(), *depth.band("ppf", 0.5)]
    assert list(map(float, shown.groups())) == pytest.approx(expected, abs=0.005)
    assert str(model.diagnostics.pairs[0]) in words(path)
    assert "dependence that this model leaves out" not in words(path)


def test_a_failed_check_is_named_at_the_top(path):
    model = laese.from_factors([stats.uniform()] * 3)
    check = TripleCheck(model.names, False, 1e-9, -0.7, 0.35)
    record = Diagnostics("Smooth", 100, converged=False, triples=(check,))
    replace(model, diagnostics=record).report(path)
    top, _, rest = words(path).partition("Every row holds")
    assert "did not converge" in top
    assert "dependence that this model leaves out" in top
    assert rest.count(str(check)) == 1


def test_a_known_law_claims_no_rows_intervals_or_infinite_moments(path):
    laese.from_factors([stats.cauchy(1.7e9)]).report(path)
    assert "The median of x0 is 1700000000.00." in words(path)
    assert words(path).count("not finite") == 2
    assert "rows used" not in words(path)
    assert "95% interval" not in words(path)


def test_many_rows_make_no_large_page(path):
    model = laese.from_factors([stats.norm()] * 2)
    rows = model.rvs(500_000, 0)
    rows[:100_000, 1] = rows[:100_000, 0]
    model.report(path, rows)
    assert "rows compared with the law 500,000 ties between neighbours about 20 in 100" in words(
        path
    )
    assert path.stat().st_size < 400_000
    delays(n=50_000).report(path)
    assert path.stat().st_size < 400_000


def test_a_report_neither_reads_nor_changes_the_users_settings(path):
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "#123456"}):
        before = dict(matplotlib.rcParams.copy())
        laese.from_factors([stats.norm()]).report(path)
        assert dict(matplotlib.rcParams.copy()) == before
    (picture,) = re.findall(r"base64,([^\"]+)", path.read_text(encoding="utf-8"))
    assert b"#123456" not in base64.b64decode(picture)


def test_a_report_needs_no_pyplot(path):
    code = (
        "import sys, laese; laese.fit([1, 2, 4, 5.5]).report(sys.argv[1]); "
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", code, path], check=True)
    assert "rows used 4" in words(path)


def test_a_failed_report_leaves_the_old_page(path):
    model, rows = flaws()
    path.write_text("old")
    with pytest.raises(ValueError, match="out of order"):
        model.report(path, rows[:, ::-1])
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_pages_in_a_browser_fit_ask_for_nothing_and_keep_names_as_text(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    paths = [tmp_path / "groups.html", tmp_path / "joint.html"]
    law, (model, rows) = delays(name=HOSTILE), flaws()
    report_latent({HOSTILE: law, "b": law}, paths[0], command=HOSTILE, notes=[HOSTILE])
    replace(model, names=[HOSTILE, "b"]).report(paths[1], np.round(rows, 1), command=HOSTILE)

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        for path in paths:
            page.goto(path.as_uri())
            for width in (320, 1280):
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("script, a, link, iframe, img:not([src^='data:'])").count() == 0
            for place in (".headline", "pre", "tbody th"):
                assert HOSTILE.replace("\x00", "") in page.locator(place).first.text_content()
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            picture = base64.b64decode(page.locator("img").first.get_attribute("src").split(",")[1])
            assert "</title><script>" in "".join(ElementTree.fromstring(picture).itertext())
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [p.as_uri() for p in paths]
