"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from jointggm.penalties import EDGE_PENALTIES

manual = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent.parent / "docs" / "refresh.py")))
every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


def which_examples_print(text):
    return [(example["code"], example["output"] is not None) for example in manual.EXAMPLE.finditer(text)]


@every_page
def test_examples(page, tmp_path, monkeypatch):
    """The numbers are not compared, since sampled ones may differ between machines."""
    monkeypatch.setitem(EDGE_PENALTIES, "lopsided", EDGE_PENALTIES["group"])  # So that it is removed afterwards.
    text = page.read_text("utf-8")
    assert which_examples_print(manual.run_examples(text, tmp_path)) == which_examples_print(text)
    for name in manual.pictures_of(text):
        assert (tmp_path / name).is_file()


def test_stale_output_is_replaced_and_other_blocks_are_not_run(tmp_path):
    page = "```python\nprint(6 * 7)\n```\n\n```output\n{}\n```\n\n```sh\npip list\n```\n\n```text\n1 / 0\n```\n"
    assert manual.run_examples(page.format("stale"), tmp_path) == page.format(42)


def test_a_command_may_fail_only_where_the_page_shows_its_error(tmp_path):
    command = "```sh\njointggm fit absent.csv --out results\n```\n"
    with pytest.raises(RuntimeError, match="status 2"):
        manual.run_examples(command, tmp_path)
    assert manual.run_examples(f"{command}\n```output\njointggm: error:\n```\n", tmp_path).count("absent.csv") == 2


@every_page
def test_links(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        file = page.parent / (target or page.name)
        assert file.is_file()
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
