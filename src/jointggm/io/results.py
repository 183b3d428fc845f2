"""The folder of results: all of a run's files arrive together, and only over files of our own.

They are first written to a hidden staging folder, with their record last, and then moved into place, again with the
record last. So if a run is killed, a staging folder that holds a record holds finished work, and the next run moves
the rest of it. Any other can be deleted.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from jointggm.errors import InputError, listing
from jointggm.io.writing import write_csv

RECORD = "run.json"
_FORMAT = "jointggm-run"
_FORMAT_VERSION = 1
_STAGING = ".jointggm-staging-"
_EARLIER = ".earlier"  # Within a staging folder, the files that are being replaced.


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_record(folder: Path) -> dict[str, Any] | None:
    """An earlier run's ``run.json``, if there is one of ours. A write that was killed is first completed."""
    _recover(folder)
    return _record_in(folder)


def check_writable(folder: Path, names: list[str]) -> None:
    """Refuse, before any work, a folder that these files cannot safely go into."""
    _check_access(folder)
    _recover(folder)
    _check_ownership(folder, names, _our_files(folder))


def write_results(
    folder: Path, files: Mapping[str, bytes | pd.DataFrame], record: Mapping[str, Any], adding: bool = False
) -> None:
    """Replace an earlier run's files with these and their record, or if anything fails, leave them as they were.

    A frame is written as CSV. With `adding`, the earlier run's other files stay, and `record` must be its record.
    """
    _check_access(folder)
    _recover(folder)
    folder.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=_staging_prefix(psutil.Process()), dir=folder))
    moves: list[tuple[Path, Path]] = []
    try:
        outputs = dict(record["outputs"]) if adding else {}
        for name, content in files.items():
            _write(staging / name, content)
            outputs[name] = checksum(staging / name)
        # Writing can take minutes, so only now is it known which files are still ours to replace.
        ours = _our_files(folder)
        _check_ownership(folder, files, ours)
        (staging / _EARLIER).mkdir()
        _write(staging / RECORD, _json({"format": _FORMAT, "version": _FORMAT_VERSION, **record, "outputs": outputs}))
        names = [*files, RECORD]
        leaving = [(folder / name, staging / _EARLIER / name) for name in ours if not adding or name in names]
        arriving = [(staging / name, folder / name) for name in names]
        for source, target in leaving + arriving:
            moves.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves):
            if not source.exists():
                target.rename(source)
        _discard(staging)
        raise
    _discard(staging)


def _write(path: Path, content: bytes | pd.DataFrame) -> None:
    with path.open("wb") as stream:
        if isinstance(content, pd.DataFrame):
            write_csv(content, stream)
        else:
            stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _json(record: Mapping[str, Any]) -> bytes:
    """JSON has no infinity, so an unproved bound is written as null."""
    finite = json.loads(json.dumps(record), parse_constant=lambda name: None)
    return (json.dumps(finite, indent=2, ensure_ascii=False) + "\n").encode(errors="replace")


def _record_in(folder: Path) -> dict[str, Any] | None:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return dict(record) if record["format"] == _FORMAT and isinstance(record["outputs"], dict) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _check_access(folder: Path) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"`out` must be a folder, but {existing} is not one.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"There is no permission to write in {existing}. Choose another `out`.")


def _check_ownership(folder: Path, names: Collection[str], ours: list[str]) -> None:
    if foreign := [name for name in [*names, RECORD] if os.path.lexists(folder / name) and name not in ours]:
        raise InputError(
            f"{folder} holds {listing(foreign)}, which jointggm did not write or which has been changed since. "
            "Move that away, or choose another `out`."
        )


def _our_files(folder: Path) -> list[str]:
    """An earlier run's record, and the files that are still as it wrote them."""
    record = _record_in(folder)
    return [] if record is None else [RECORD, *_unchanged(folder, record["outputs"])]


def _unchanged(folder: Path, checksums: Mapping[str, str]) -> list[str]:
    present = [path for path in folder.iterdir() if path.name in checksums and path.is_file() and not path.is_symlink()]
    return [path.name for path in present if checksum(path) == checksums[path.name]]


def _staging_prefix(process: psutil.Process) -> str:
    """The time of its start tells a process from a later one with the same number."""
    return f"{_STAGING}{process.pid}-{process.create_time():.2f}-"


def _is_in_use(staging: Path) -> bool:
    try:
        process = psutil.Process(int(staging.name.removeprefix(_STAGING).partition("-")[0]))
        return staging.name.startswith(_staging_prefix(process)) and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _recover(folder: Path) -> None:
    """Complete or delete what killed runs have left. This too may be killed at any point."""
    for staging in sorted(folder.glob(f"{_STAGING}*")):
        is_ours = re.fullmatch(r"\d+-[\d.]+-\w+", staging.name.removeprefix(_STAGING)) and not staging.is_symlink()
        if is_ours and staging.is_dir() and not _is_in_use(staging):
            if record := _record_in(staging):
                _complete(staging, folder, record["outputs"])
            _discard(staging)


def _complete(staging: Path, folder: Path, outputs: Mapping[str, str]) -> None:
    """Make the moves that remain, but for those onto a file that the user has changed or added since."""
    in_place = _record_in(folder)
    if earlier := in_place or _record_in(staging / _EARLIER):
        outdated = {name: digest for name, digest in earlier["outputs"].items() if outputs.get(name) != digest}
        for name in _unchanged(folder, outdated):
            (folder / name).unlink()
    for name in _unchanged(staging, outputs):
        if not os.path.lexists(folder / name):
            (staging / name).rename(folder / name)
    if in_place or not os.path.lexists(folder / RECORD):
        (staging / RECORD).replace(folder / RECORD)


def _discard(staging: Path) -> None:
    (staging / RECORD).unlink(missing_ok=True)  # First, so that half a folder is never taken for finished work.
    shutil.rmtree(staging)
