"""Every Python block in the docs runs. The blocks of one page share a namespace, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import rsa_pyro as rsa
from rsa_pyro.cli import COMMANDS

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def script_of(text):
    """The blocks at their own line numbers, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, request):
    script = script_of(page.read_text(encoding="utf-8"))
    if re.search(r"\bdatasets\.\w+\(", script):
        request.getfixturevalue("real_data")
    file = tmp_path / f"{page.stem}_md.py"
    file.write_text(script, encoding="utf-8")
    done = subprocess.run([sys.executable, file], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|mailto:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_figures(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "tutorial.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    # Importing Pyro makes tqdm warn in a notebook that has no widgets.
    assert [out.text for out in outputs if out.get("name") == "stderr" and "TqdmWarning" not in out.text] == []


def test_the_reference_lists_every_public_name_and_command():
    listed = set(
        re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", (ROOT / "docs" / "reference.md").read_text("utf-8"))))
    )
    modules = (rsa, rsa.datasets, rsa.learning, rsa.neural, rsa.suite)
    assert {*COMMANDS, *(name for module in modules for name in module.__all__)} - listed == set()
