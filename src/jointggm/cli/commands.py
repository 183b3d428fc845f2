"""What the commands do. Each computes, and returns the step that writes and reports."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from jointggm import options as checks
from jointggm.analysis import Analysis, factors_of
from jointggm.cli import options, outputs
from jointggm.cli.options import given
from jointggm.cli.parameters import choose_method, parameters_of, with_known_pairs
from jointggm.cli.run import Run
from jointggm.cli.summary import describe_table, show
from jointggm.data.describing import DesignOptions, describe
from jointggm.errors import InputError, listing, needing
from jointggm.inference.compare import TestOptions, compare_sample, is_quick
from jointggm.io.delimited import Dialect, read_lines
from jointggm.io.files import find_files
from jointggm.io.matrices import read_correlations
from jointggm.io.results import RECORD, check_writable, read_record, write_results
from jointggm.io.table import Table, read_table
from jointggm.registry import METHODS
from jointggm.results.comparison import Comparison
from jointggm.results.network import Network
from jointggm.runtime.checkpoints import Codec
from jointggm.runtime.runner import Runner

Finish = Callable[[], None]
_PROGRESS = ".jointggm-progress"
_NETWORKS = Codec[Network](Network.save, Network.load)
_INTERVAL_LEVEL = 0.95
_WINE = "Wines from three Italian cultivars (Aeberhard and Forina, UCI Machine Learning Repository, CC BY 4.0)."


def fit(arguments: Namespace) -> Finish:
    run = _start_fit(arguments)
    if "n_samples" in arguments:
        return _fit_matrices(run)
    return _fit_table(run, _read(arguments))


def compare(arguments: Namespace) -> Finish:
    _check_folder(arguments, outputs.OF_COMPARISON)
    settings = given(arguments, options.COMMON | options.TESTING)
    test = checks.gather(TestOptions, settings)
    run = Run(arguments, _runner(arguments))
    table = _read(arguments)
    if table.y is None:
        raise InputError("A comparison needs groups. Name their column with `group`, or give a file for each.")
    run.adopt(table)
    with _cluster(arguments):
        run.comparison = _compare(table, checks.gather(DesignOptions, settings), test, run.runner)
    return run.finish()


def demo(arguments: Namespace) -> Finish:
    arguments.autocorrelation = False  # Each row is another wine.
    run = _start_fit(arguments)
    with (files("jointggm.cli") / "wine.csv").open() as stream:
        wine = pd.read_csv(stream)
    table = Table(wine.drop(columns="cultivar"), wine["cultivar"], [_WINE])
    show(describe_table(table))
    return _fit_table(run, table)


def report(arguments: Namespace) -> Finish:
    if (record := read_record(arguments.out)) is None:
        raise InputError(f"{arguments.out} holds no run of jointggm: it has no {RECORD} of ours.")
    saved = {name: Network.load(arguments.out / name) for name in outputs.ARCHIVES if name in record["outputs"]}
    if not saved:
        raise InputError(f"The run in {arguments.out} saved no network.")
    drawing = outputs.Drawing.of(arguments, next(iter(saved.values())).variables)
    pictures = outputs.report_files(saved.get(outputs.NETWORK), saved.get(outputs.TESTS), record, drawing)

    def finish() -> None:
        write_results(arguments.out, pictures, record, adding=True)
        show([f"Wrote {', '.join(pictures)} in {arguments.out}"])

    return finish


COMMANDS = {"fit": fit, "compare": compare, "demo": demo, "report": report}


def _start_fit(arguments: Namespace) -> Run:
    """Refuse bad options before any data are read."""
    method = choose_method(arguments)
    run = Run(arguments, _runner(arguments), method, parameters_of(arguments, method))
    _analysis(run, [])
    _check_folder(arguments, outputs.OF_FIT + outputs.OF_COMPARISON)
    return run


def _runner(arguments: Namespace) -> Runner:
    settings = {"progress": sys.stderr.isatty(), "checkpoint": arguments.out / _PROGRESS}
    return checks.gather(Runner, given(arguments, options.COMMON) | settings)


def _analysis(run: Run, variables: list[str]) -> Analysis:
    parameters = run.parameters
    if variables and "known_pairs" in run.arguments:
        parameters = with_known_pairs(parameters, run.arguments.known_pairs, variables, run.notes)
        show(run.notes[-1:])
    return Analysis.of(METHODS[run.method].model_type(), parameters, run.runner.seed)


def _check_folder(arguments: Namespace, names: list[str]) -> None:
    check_writable(arguments.out, names)
    earlier = read_record(arguments.out)
    if earlier is not None and ("fit" in earlier) == (arguments.command == "compare"):
        raise InputError(
            f"{arguments.out} holds the results of another command, which this would replace. Choose another `out`."
        )


def _read(arguments: Namespace) -> Table:
    settings = given(arguments, options.READING)
    settings["data_type"] = getattr(arguments, "data_type", "auto")
    if len(names := settings.get("variables", [])) == 1 and Path(names[0]).is_file():
        lines, _ = read_lines(Path(names[0]), Dialect())
        settings["variables"] = [name for line in lines if (name := line.strip().strip('"'))]
    table = read_table(arguments.data, **settings)
    show(describe_table(table))
    return table


def _fit_table(run: Run, table: Table) -> Finish:
    arguments = run.arguments
    run.adopt(table)
    labels = [] if table.y is None else list(table.y.unique())
    if "reference" in arguments and arguments.reference not in labels:
        raise InputError(f"`reference` is {arguments.reference!r}, but the groups are {listing(labels)}.")
    analysis = _analysis(run, [str(name) for name in table.X.columns])
    sample = analysis.describe(*_rows(table, analysis.design))
    run.factors = factors_of(sample.design)
    n_resamples = getattr(arguments, "n_resamples", None)

    def estimate() -> Network:
        fitted = analysis.fit(sample, run.runner)
        if n_resamples is None:
            return fitted.network
        return analysis.bootstrap(fitted, sample, n_resamples, _INTERVAL_LEVEL, run.runner)

    with _cluster(arguments):
        checkpoints = run.runner.checkpoints(analysis, sample.contents, n_resamples)
        run.network = checkpoints.once("network", estimate, _NETWORKS)
        if getattr(arguments, "compare", is_quick(table.X.shape, len(labels))):
            _add_comparison(run, table, analysis)
    return run.finish()


def _rows(table: Table, design: DesignOptions) -> tuple[Any, Any, Any, Any, Any]:
    """The arguments of `describe`. Counts that were logged go in as counts, so that their noise is known."""
    if table.unlogged is None:
        return table.X, table.y, table.subjects, table.covariates, table.depth
    if design.is_exact and design.data_type == "auto":
        return table.X, table.y, table.subjects, table.covariates, None
    return table.unlogged, table.y, table.subjects, table.covariates, table.depth


def _add_comparison(run: Run, table: Table, analysis: Analysis) -> None:
    """A fit stands without it."""
    test = TestOptions(reference=getattr(run.arguments, "reference", None))
    try:
        run.comparison = _compare(table, analysis.design, test, run.runner)
    except InputError as error:
        run.notes.append(f"The differences were not tested. {error}")
        show(run.notes[-1:])


def _compare(table: Table, design: DesignOptions, test: TestOptions, runner: Runner) -> Comparison:
    design = test.applied_to(design)
    sample = describe(*_rows(table, design), design)
    outputs.require_room_for_tests(len(sample.variables), len(sample.design.groups.labels))
    return compare_sample(sample, test, runner)


def _fit_matrices(run: Run) -> Finish:
    arguments = run.arguments
    of_rows = given(arguments, options.READING | options.ROWS | options.EXTRAS)
    if refused := [name for name in of_rows if name not in (*options.DIALECT, "matrices", "autocorrelation")]:
        raise InputError(f"`{refused[0]}` needs the rows themselves, and does not go with `n_samples`.")
    matrices = read_correlations(arguments.data, **given(arguments, options.DIALECT))
    counts = _sizes_of(matrices, arguments.n_samples)
    names = list(dict.fromkeys(name for matrix in matrices.values() for name in matrix.columns))
    notes: list[str] = []
    paths = tuple(find_files(arguments.data, notes))
    sizes = ", ".join(f"{label!r} (n = {size:g})" for label, size in counts.items())
    show([f"Read matrices of {len(names):,} variables for {sizes}.", *notes])
    run.adopt(Table(pd.DataFrame(columns=names), None, notes, files=paths))
    analysis = _analysis(run, names)

    def estimate() -> Network:
        return analysis.fit_covariances(matrices, counts, run.runner).network

    with _cluster(arguments):
        run.network = run.runner.checkpoints(analysis, matrices, counts).once("network", estimate, _NETWORKS)
    return run.finish()


def _sizes_of(matrices: dict[str, Any], sizes: list[float]) -> dict[str, float]:
    if len(sizes) not in (1, len(matrices)):
        raise InputError(f"`n_samples` needs one size for each of the matrices {listing(matrices)}, in that order.")
    return dict(zip(matrices, sizes * (len(matrices) // len(sizes)), strict=True))


@contextmanager
def _cluster(arguments: Namespace) -> Iterator[None]:
    if "scheduler" not in arguments:
        yield
        return
    distributed = needing("distributed", "`scheduler`")
    try:
        client = distributed.Client(arguments.scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {arguments.scheduler}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
