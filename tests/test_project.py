"""The docs run, and imports go one way."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import laese

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAYERS = ["numerics", "laws", "fitting", "truncation", "display", "study", "cli"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_on_a_page_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(block, str(page), "exec"), namespace)
    plt.close("all")
    assert "laese" in str(namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_no_later_one_when_it_loads(layer):
    later = {f"laese.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    for path in (ROOT / "src" / "laese" / layer).glob("*.py"):
        statements = ast.parse(path.read_text()).body
        modules = [node.module for node in statements if isinstance(node, ast.ImportFrom)]
        assert not {".".join(module.split(".")[:2]) for module in modules} & later, path


def test_importing_the_package_loads_no_heavy_library():
    program = "import sys; from laese import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"dask", "matplotlib", "pandas", "polars", "scipy", "sklearn"} & set(loaded)


@pytest.mark.parametrize("name", laese.__all__)
def test_any_public_name_may_be_the_first_that_is_used(name):
    subprocess.run([sys.executable, "-c", f"import laese; laese.{name}"], check=True)
    assert name in dir(laese)


def test_a_thread_that_outlives_the_main_one_can_draw():
    program = """
import threading, laese, scipy.stats
law = laese.from_factors([scipy.stats.norm()] * 2)
law.rvs(1)
wait = threading.main_thread().join
threading.Thread(target=lambda: print(wait() or len(law.rvs(600_000)))).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "600000"
