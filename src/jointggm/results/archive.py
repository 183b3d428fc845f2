"""The saved form of a network: a NumPy archive with a JSON header and no pickle."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from jointggm.arrays import Floats
from jointggm.errors import InputError
from jointggm.results.records import Record

if TYPE_CHECKING:
    from jointggm.results.network import Network

FORMAT = "jointggm-network"
FORMAT_VERSION = 1


def write_archive(stream: IO[bytes], network: "Network") -> None:
    header = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "variables": network.variables,
        "groups": network.groups,
        "info": network.info,
    }
    arrays: dict[str, Any] = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "pairs": network.pairs,
        "weights": network.weights,
    }
    arrays |= {f"edge.{name}": values for name, values in network.edge_values.items()}
    arrays |= {f"node.{name}": values for name, values in network.node_values.items()}
    np.savez(stream, **arrays)


def read_archive(file: str | os.PathLike[str] | IO[bytes]) -> dict[str, Any]:
    """The fields of the `Network` that was saved."""
    try:
        with np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] == FORMAT and header["version"] > FORMAT_VERSION:
                raise InputError(f"{file} has format version {header['version']}. Upgrade jointggm to read it.")
            parts = {
                "variables": header["variables"],
                "groups": header["groups"],
                "pairs": archive["pairs"],
                "weights": archive["weights"],
                "edge_values": _with_prefix(archive, "edge."),
                "node_values": _with_prefix(archive, "node."),
                "record": Record.from_info(header["info"]),
            }
        if header["format"] == FORMAT and _is_consistent(parts):
            return parts
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{file} is not a network that jointggm saved, or it is damaged.")


def _with_prefix(archive: Mapping[str, Floats], prefix: str) -> dict[str, Floats]:
    return {name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)}


def _is_consistent(parts: dict[str, Any]) -> bool:
    pairs = parts["pairs"]
    n_groups = len(parts["groups"])
    size = len(parts["variables"])
    by_pair = [parts["weights"], *parts["edge_values"].values()]
    return (
        pairs.shape == (len(pairs), 2)
        and pairs.dtype.kind == "i"
        and bool(((pairs >= 0) & (pairs < size)).all())
        and all(values.shape == (len(pairs), n_groups) for values in by_pair)
        and all(values.shape == (n_groups, size) for values in parts["node_values"].values())
    )
