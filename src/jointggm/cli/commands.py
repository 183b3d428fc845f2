"""What the commands do. Each computes, and returns the step that writes and reports."""

import platform
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import jointggm
from jointggm.cli import options, outputs
from jointggm.cli.methods import METHODS
from jointggm.cli.options import given
from jointggm.cli.summary import describe_results, describe_table, show
from jointggm.errors import EstimateWarning, InputError, listing, needing
from jointggm.inference.compare import compare as run_comparison
from jointggm.inference.compare import is_quick
from jointggm.inference.comparison import Comparison
from jointggm.io.delimited import Dialect, read_lines
from jointggm.io.files import find_files
from jointggm.io.matrices import read_correlations, read_matrix
from jointggm.io.results import RECORD, check_writable, checksum, read_record, write_results
from jointggm.io.table import Table, read_table
from jointggm.network import Network
from jointggm.report.page import tests_of

Finish = Callable[[], None]
_PROGRESS = ".jointggm-progress"


def fit(arguments: Namespace) -> Finish:
    model = _model(arguments)
    _check_folder(arguments, outputs.OF_FIT + outputs.OF_COMPARISON)
    return (
        _fit_matrices(model, arguments) if "n_samples" in arguments else _fit_table(model, _read(arguments), arguments)
    )


def compare(arguments: Namespace) -> Finish:
    _check_folder(arguments, outputs.OF_COMPARISON)
    if (table := _read(arguments)).y is None:
        raise InputError("A comparison needs groups. Name their column with `group`, or give a file for each.")
    run = _Run(arguments, table)
    with _cluster(arguments):
        run.comparison = _compare(table, arguments, given(arguments, options.TESTING))
    return run.finish()


def demo(arguments: Namespace) -> Finish:
    from sklearn.datasets import load_wine

    _check_folder(arguments, outputs.OF_FIT + outputs.OF_COMPARISON)
    wine = load_wine(as_frame=True)
    arguments.method = "group"
    note = "The chemistry of wines from three Italian cultivars (Forina and others; scikit-learn's copy)."
    table = Table(wine.data, wine.target.map("cultivar_{}".format), [note])
    show(describe_table(table))
    return _fit_table(_model(arguments), table, arguments)


def report(arguments: Namespace) -> Finish:
    if (record := read_record(arguments.out)) is None:
        raise InputError(f"{arguments.out} holds no run of jointggm: it has no {RECORD} of ours.")
    network, tests = (
        Network.load(arguments.out / name) if name in record["outputs"] else None
        for name in (outputs.NETWORK, outputs.TESTS)
    )
    if (main := network or tests) is None:
        raise InputError(f"The run in {arguments.out} saved no network.")
    files = outputs.report_files(
        network, tests, record, outputs.drawing(arguments, main.variables), getattr(arguments, "figures", None)
    )

    def finish() -> None:
        write_results(arguments.out, files, record, adding=True)
        show([f"Wrote {', '.join(files)} in {arguments.out}"])

    return finish


COMMANDS = {"fit": fit, "compare": compare, "demo": demo, "report": report}


class _Run:
    """Gathers a run's results, and turns them into its files."""

    def __init__(self, arguments: Namespace, table: Table) -> None:
        self.arguments = arguments
        self.table = table
        self.started = time.perf_counter()
        self.drawing = outputs.drawing(arguments, [str(name) for name in table.X.columns])
        self.settings: dict[str, Any] = {}
        self.network: Network | None = None
        self.comparison: Comparison | None = None

    def finish(self) -> Finish:
        arguments = self.arguments
        network = self.network
        comparison = self.comparison
        record = self._record()
        tests = tests_of(comparison, network) if comparison else None
        files = outputs.network_files(network, "matrices" in arguments) if network else {}
        files |= outputs.comparison_files(comparison, tests) if comparison and tests else {}
        files |= outputs.report_files(network, tests, record, self.drawing, getattr(arguments, "figures", None))

        def write() -> None:
            write_results(arguments.out, files, record)
            names = ", ".join(name for name in files if not name.startswith("matrix_"))
            show([*describe_results(network, tests), f"Wrote {names} and {RECORD} in {arguments.out}"])

        return write

    def _record(self) -> dict[str, Any]:
        main = self.network or self.comparison
        assert main is not None
        others = [value for name, value in vars(self.arguments).items() if name in ("penalty_weights", "nodes")]
        record = {
            "command": ["jointggm", *self.arguments.argv],
            "inputs": [
                {"path": str(path), "sha256": checksum(path) if path.is_file() else None}
                for path in (*self.table.files, *others)
            ],
            "data": {
                "rows": round(sum(main.info["n_samples"].values())),
                "variables": len(main.variables),
                "groups": list(main.info["n_samples"]),
                "notes": [*self.table.notes, *main.info["notes"]],
            },
            "seconds": round(time.perf_counter() - self.started, 3),
            "versions": {"jointggm": jointggm.__version__, "python": platform.python_version()}
            | {name: version(name) for name in ("numpy", "scipy", "numba", "pandas", "scikit-learn")},
        }
        if self.network is not None:
            facts = _without(self.network.info, ("path", "notes")) | {
                "cautions": list(self.network.cautions().values())
            }
            record |= {"method": self.arguments.method, "settings": self.settings, "fit": facts}
        return record | ({"comparison": _without(self.comparison.info, ("notes",))} if self.comparison else {})


def _without(mapping: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name not in names}


def _check_folder(arguments: Namespace, names: list[str]) -> None:
    check_writable(arguments.out, names)
    earlier = read_record(arguments.out)
    if earlier is not None and ("fit" in earlier) == (arguments.command == "compare"):
        raise InputError(
            f"{arguments.out} holds the results of another command, which this would replace. Choose another `out`."
        )


def _read(arguments: Namespace) -> Table:
    settings = given(arguments, options.READING)
    if len(names := settings.get("variables", [])) == 1 and Path(names[0]).is_file():
        settings["variables"] = [
            name for line in read_lines(Path(names[0]), Dialect())[0] if (name := line.strip().strip('"'))
        ]
    table = read_table(arguments.data, **settings)
    show(describe_table(table))
    return table


def _model(arguments: Namespace) -> Any:
    method = METHODS[arguments.method]
    model = getattr(jointggm, method.estimator)(
        **method.fixed, progress=sys.stderr.isatty(), checkpoint=arguments.out / _PROGRESS
    )
    parameters = given(arguments, options.COMMON | options.TUNING | options.MODEL)
    if "reference" not in model.get_params():  # It is for the comparison alone.
        parameters.pop("reference", None)
    if unused := [name for name in parameters if name not in model.get_params()]:
        raise InputError(f"`{unused[0]}` does not apply to --method {arguments.method}.")
    return model.set_params(**{name: _as_parameter(name, value) for name, value in parameters.items()})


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


def _fit_table(model: Any, table: Table, arguments: Namespace) -> Finish:
    run = _Run(arguments, table)
    n_groups = 1 if table.y is None else table.y.nunique()
    if "reference" in arguments and (table.y is None or arguments.reference not in set(table.y)):
        raise InputError(
            f"`reference` is {arguments.reference!r}, but the groups are "
            f"{listing([] if table.y is None else table.y.unique())}."
        )
    with _cluster(arguments), _fitting(model, run):
        run.network = model.fit(table.X, table.y, **table.design).network_
        if "n_resamples" in arguments:
            run.network = model.bootstrap(table.X, table.y, arguments.n_resamples, **table.design)
        if getattr(arguments, "compare", is_quick(table.X.shape, n_groups)):
            try:
                run.comparison = _compare(table, arguments, {})
            except InputError as error:
                table.notes.append(f"The differences were not tested. {error}")
                show(table.notes[-1:])
    return run.finish()


def _fit_matrices(model: Any, arguments: Namespace) -> Finish:
    needing_rows = _without(given(arguments, options.READING | options.EXTRAS), [*options.DIALECT, "matrices"])
    if needing_rows:
        raise InputError(f"`{next(iter(needing_rows))}` needs the rows themselves, and does not go with `n_samples`.")
    matrices = read_correlations(arguments.data, **given(arguments, options.DIALECT))
    sizes = arguments.n_samples
    if len(sizes) not in (1, len(matrices)):
        raise InputError(f"`n_samples` needs one size for each of the matrices {listing(matrices)}, in that order.")
    counts = dict(zip(matrices, sizes * (len(matrices) // len(sizes)), strict=True))
    names = list(dict.fromkeys(name for matrix in matrices.values() for name in matrix.columns))
    notes: list[str] = []
    files = tuple(find_files(arguments.data, notes))
    show(
        [
            f"Read matrices of {len(names):,} variables for "
            f"{', '.join(f'{label!r} (n = {size:g})' for label, size in counts.items())}.",
            *notes,
        ]
    )
    run = _Run(arguments, Table(pd.DataFrame(columns=names), None, notes, files=files))
    with _cluster(arguments), _fitting(model, run):
        run.network = model.fit_covariances(matrices, counts).network_
    return run.finish()


def _compare(table: Table, arguments: Namespace, settings: dict[str, Any]) -> Comparison:
    settings = (
        settings
        | given(arguments, options.COMMON)
        | {"progress": sys.stderr.isatty(), "checkpoint": arguments.out / _PROGRESS}
    )
    return run_comparison(table.X, table.y, **table.design, **settings)


@contextmanager
def _fitting(model: Any, run: _Run) -> Iterator[None]:
    weights = getattr(run.arguments, "penalty_weights", None)
    run.settings = _without(model.get_params(), ("checkpoint", "progress")) | {
        "penalty_weights": weights and str(weights)
    }
    with warnings.catch_warnings():
        for category in (ConvergenceWarning, EstimateWarning):  # The summary says it, in the command line's terms.
            warnings.simplefilter("ignore", category)
        yield


@contextmanager
def _cluster(arguments: Namespace) -> Iterator[None]:
    if "scheduler" not in arguments:
        yield
        return
    try:
        client = needing("distributed", "`scheduler`").Client(arguments.scheduler, timeout=10)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {arguments.scheduler}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
