"""The docs' Python examples run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
import torch

from napari_uqrecon.networks.architectures import CUSTOM_BUILDERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.training] * (page.stem == "training"))
        for page in PAGES
        if examples(page)
    ],
)
def test_python_examples(page, cohort, scan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cohort, "held_out")
    shutil.copy(scan, "scan.h5")
    users_own = {"MyNet": lambda: torch.nn.Conv2d(1, 1, 3, padding=1)}
    names = users_own | {"trained_network": users_own["MyNet"]()}
    for example in examples(page):
        exec(example, names)
    CUSTOM_BUILDERS.clear()
    assert names["result"].expected_error.shape == names["result"].reconstruction.shape


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
