"""Runs the manual's examples, and rewrites their output and their pictures.

    python docs/refresh.py [PAGE.md...]

An example is a `python` block, or an `sh` block of jointggm commands. Those of one page run in order, in one temporary
folder. What an example prints replaces the `output` block after it. A PNG file that the page shows, and that one of its
examples saves under the same name, replaces the one beside the page. A `text` block is never run.
A command must succeed, unless its `output` block already holds "jointggm: error:".
"""

import io
import re
import shlex
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib import pyplot
from PIL import Image

from jointggm.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"^(?P<block>```(?P<language>python|sh(?=\njointggm ))\n(?P<code>.*?)^```\n)"
    r"(?:\n```output\n(?P<output>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
_PICTURE = re.compile(r"!\[[^]]*\]\(([\w-]+\.png)\)")
_PICTURE_WIDTH = 1400
_ERROR = "jointggm: error:"


def run_examples(text: str, folder: Path) -> str:
    """The page's text, with what its examples print now. Their files are left in `folder`."""
    names = {"__name__": "__main__"}

    def with_output(example: re.Match[str]) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            if example["language"] == "python":
                exec(example["code"], names)
            else:
                _run_commands(example["code"], should_fail=_ERROR in (example["output"] or ""))
        output = "\n".join(line.rstrip() for line in printed.getvalue().splitlines())
        return example["block"] + (f"\n```output\n{output}\n```\n" if output else "")

    matplotlib.use("agg")
    with chdir(folder), pd.option_context("display.width", 120, "display.max_columns", None):
        text = EXAMPLE.sub(with_output, text)
    pyplot.close("all")
    return text


def pictures_of(text: str) -> list[str]:
    code = "".join(example["code"] for example in EXAMPLE.finditer(text))
    return [name for name in _PICTURE.findall(text) if name in code]


def _run_commands(code: str, should_fail: bool) -> None:
    """A command that ends in "> /dev/null" prints nothing, as in a shell."""
    for line in code.replace("\\\n", "").splitlines():
        command, is_silenced, _ = line.partition("> /dev/null")
        with redirect_stderr(io.StringIO()) as errors, redirect_stdout(io.StringIO() if is_silenced else sys.stdout):
            status = main(shlex.split(command, comments=True)[1:])
        if bool(status) != should_fail:
            raise RuntimeError(f"'{line}' exited with status {status}. {errors.getvalue()}")
        if status:
            print(errors.getvalue().splitlines()[-1])


def _save_small(source: Path, target: Path) -> None:
    with Image.open(source) as picture:
        picture.thumbnail((_PICTURE_WIDTH, _PICTURE_WIDTH), Image.Resampling.LANCZOS)
        picture.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(target, optimize=True)


def refresh(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        text = run_examples(page.read_text("utf-8"), Path(folder))
        for name in pictures_of(text):
            _save_small(Path(folder, name), page.with_name(name))
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for page in [Path(name) for name in sys.argv[1:]] or PAGES:
        print(page.name, flush=True)
        refresh(page)
