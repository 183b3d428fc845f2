"""The folder of results: all of a run's files arrive together, and only over files of our own."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from jointggm.errors import InputError, listing

RECORD = "run.json"
_FORMAT = "jointggm-run"
_FORMAT_VERSION = 1
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def csv_bytes(table: pd.DataFrame) -> bytes:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    titles = [_inert(str(title)) for title in table.columns]
    table = table.set_axis(range(table.shape[1]), axis=1)
    for n in table.select_dtypes(exclude=["number", "bool"]):
        if risky := {
            text: _inert(text) for text in table[n].unique() if isinstance(text, str) and _inert(text) != text
        }:
            table[n] = table[n].map(lambda text: risky.get(text, text))
    text = table.to_csv(index=False, header=titles, lineterminator="\n")
    return str(text).encode("utf-8" if text.isascii() else "utf-8-sig", "replace")  # Excel needs the mark to see UTF-8.


def _inert(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def read_record(folder: Path) -> dict[str, Any] | None:
    """An earlier run's ``run.json``, if there is one of ours."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return dict(record) if record["format"] == _FORMAT and isinstance(record["outputs"], dict) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def check_writable(folder: Path, names: list[str]) -> None:
    """Refuse, before any work, a folder that these files cannot safely go into."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"`out` must be a folder, but {existing} is not one.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"There is no permission to write in {existing}. Choose another `out`.")
    ours = _our_files(folder)
    if foreign := [name for name in [*names, RECORD] if os.path.lexists(folder / name) and name not in ours]:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which jointggm did not write or which has been changed since. "
            "Move that away, or choose another `out`."
        )


def write_results(folder: Path, files: Mapping[str, bytes], record: Mapping[str, Any], adding: bool = False) -> None:
    """Replace an earlier run's files with these and their record, or if anything fails, leave them as they were.

    With `adding`, its other files stay.
    """
    check_writable(folder, list(files))
    outputs = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    whole = {
        "format": _FORMAT,
        "version": _FORMAT_VERSION,
        **record,
        "outputs": record["outputs"] | outputs if adding else outputs,
    }
    files = {
        **files,
        RECORD: (json.dumps(_finite(whole), indent=2, ensure_ascii=False) + "\n").encode(errors="replace"),
    }
    earlier = [name for name in _our_files(folder) if not adding or name in files]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".jointggm-", dir=folder) as name:
        staging = Path(name)
        for name, content in files.items():
            with (staging / name).open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
        moves = [(folder / name, staging / f"earlier-{name}") for name in earlier]
        _move_all_or_none(moves + [(staging / name, folder / name) for name in files])


def _move_all_or_none(moves: list[tuple[Path, Path]]) -> None:
    begun: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.rename(source)
        raise


def _our_files(folder: Path) -> list[str]:
    """The files that an earlier run's record vouches for, and that are still as it wrote them."""
    if (record := read_record(folder)) is None:
        return []
    outputs = record["outputs"]
    present = [path for path in folder.iterdir() if path.name in outputs and path.is_file() and not path.is_symlink()]
    return [RECORD, *(path.name for path in present if checksum(path) == outputs[path.name])]


def _finite(record: Mapping[str, Any]) -> Any:
    """JSON has no infinity, so an unproved bound is written as null."""
    return json.loads(json.dumps(record), parse_constant=lambda name: None)
