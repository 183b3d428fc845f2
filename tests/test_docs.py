"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from jointggm.cli import main
from jointggm.penalties import EDGE_PENALTIES

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("getting-started", "report.html"),
        ("genomics", "genes/differences.csv"),
        ("neuroimaging", "cohort/edges_by_group.csv"),
        ("questionnaires", "items/matrix_1_men.csv"),
        ("architecture", "."),
    ],
)
def test_examples(page, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setitem(EDGE_PENALTIES, "lopsided", None)  # So that it is removed afterwards.
    names = {"__name__": __name__}
    for kind, code in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text("utf-8"), re.S):
        if kind == "python":
            exec(code, names)
        elif code.startswith("jointggm "):
            assert main(shlex.split(code)[1:]) == 0
    assert Path(result).exists()


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert (page.parent / target).is_file()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.M)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]
