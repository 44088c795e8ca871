"""Every Python example in the README and the docs runs. A page's examples share a namespace."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")  # Its use of matplotlib.
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", plt.close)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))  # For the traceback.
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)


def test_every_code_block_has_a_known_language():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    labels = re.findall(r"^ *```(.*)", text, re.MULTILINE)[::2]
    assert set(labels) <= {"python", "sh", "text"}
    assert labels.count("python") == len(PYTHON_BLOCK.findall(text))
