"""What the commands do. Each computes, and returns the step that writes and reports."""

import io
import platform
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

import jointggm
from jointggm.cli.methods import METHODS
from jointggm.cli.parser import ESTIMATING, READING
from jointggm.cli.summary import describe_fit, describe_table, show
from jointggm.errors import EstimateWarning, InputError
from jointggm.io.results import check_writable, checksum, csv_bytes, write_results
from jointggm.io.table import Table, read_matrix, read_table
from jointggm.network import Network

Finish = Callable[[], None]


def _archive(network: Network) -> bytes:
    buffer = io.BytesIO()
    network.save(buffer)
    return buffer.getvalue()


_OUTPUTS: dict[str, Callable[[Network], bytes]] = {
    "edges.csv": lambda network: csv_bytes(network.edges()),
    "nodes.csv": lambda network: csv_bytes(network.nodes()),
    "network.npz": _archive,
}


def fit(arguments: Namespace) -> Finish:
    check_writable(arguments.out, list(_OUTPUTS))
    parameters = _given(arguments, ESTIMATING)
    table = read_table(arguments.data, **_given(arguments, READING))
    paths = [path for path in (arguments.data, parameters.get("penalty_weights")) if path is not None]
    inputs = [{"path": str(path), "sha256": checksum(path) if path.is_file() else None} for path in paths]
    return _fit_table(table, arguments.method, parameters, inputs, arguments)


def demo(arguments: Namespace) -> Finish:
    from sklearn.datasets import load_wine

    check_writable(arguments.out, list(_OUTPUTS))
    wine = load_wine(as_frame=True)
    show(["The chemistry of wines from three Italian cultivars (Forina and others; scikit-learn's copy)."])
    table = Table(wine.data, wine.target.map("cultivar_{}".format), [])
    inputs = [{"path": "sklearn.datasets.load_wine", "sha256": None}]
    return _fit_table(table, "group", {"lambda1": 0.15, "lambda2": 0.15}, inputs, arguments)


COMMANDS = {"fit": fit, "demo": demo}


def _given(arguments: Namespace, names: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in names}


def _fit_table(
    table: Table, method: str, parameters: dict[str, Any], inputs: list[Any], arguments: Namespace
) -> Finish:
    model = getattr(jointggm, METHODS[method].estimator)(**METHODS[method].fixed, progress=sys.stderr.isatty())
    if unused := [name for name in parameters if name not in model.get_params()]:
        raise InputError(f"`{unused[0]}` does not apply to --method {method}.")
    model.set_params(**{name: _as_parameter(name, value) for name, value in parameters.items()})
    show(describe_table(table))
    started = time.perf_counter()
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, EstimateWarning):  # The summary says it, in the command line's terms.
            warnings.simplefilter("ignore", category)
        network = model.fit(table.X, table.y).network_
    seconds = time.perf_counter() - started
    files = {name: render(network) for name, render in _OUTPUTS.items()}
    settings = model.get_params() | {name: str(value) for name, value in parameters.items() if isinstance(value, Path)}
    record = {
        "command": ["jointggm", *arguments.argv],
        "inputs": inputs,
        "data": {
            "rows": len(table.X),
            "variables": len(network.variables),
            "groups": list(network.info["n_samples"]),
            "notes": table.notes,
        },
        "method": method,
        "settings": settings,
        "fit": {**network.info, "cautions": list(network.cautions().values()), "seconds": round(seconds, 3)},
        "versions": {"jointggm": jointggm.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "numba", "pandas", "scikit-learn")},
    }

    def finish() -> None:
        write_results(arguments.out, files, record)
        show([*describe_fit(network), f"Wrote {', '.join(files)} and run.json in {arguments.out}"])

    return finish


def _as_parameter(name: str, value: Any) -> Any:
    """An option's value as the estimator takes it."""
    if name == "scale" and value == "none":
        return None
    if name == "penalty_weights":
        return read_matrix(value)
    if name == "weights":
        try:
            return [float(weight) for weight in value]
        except ValueError:
            return " ".join(value)
    return value
