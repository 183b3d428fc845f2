"""One run of a command: its results, their record, and the order in which they are written."""

import platform
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jointggm import __version__
from jointggm.cli import options, outputs
from jointggm.cli.summary import describe_results, show
from jointggm.data.design import Factors
from jointggm.errors import InputError
from jointggm.io.results import RECORD, checksum, read_record, write_results
from jointggm.io.table import Table
from jointggm.report.page import tests_of
from jointggm.results.comparison import Comparison
from jointggm.results.network import Network
from jointggm.results.records import Record
from jointggm.runtime.runner import Runner

_LIBRARIES = ("numpy", "scipy", "numba", "pandas", "scikit-learn")
_FURTHER_INPUTS = ("penalty_weights", "known_pairs", "nodes")


@dataclass
class Run:
    arguments: Namespace
    runner: Runner
    method: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # On the reading, and on what was skipped.
    network: Network | None = None
    comparison: Comparison | None = None
    factors: Factors | None = None

    def adopt(self, table: Table) -> None:
        """Take note of the input, and check the options that name its variables."""
        self.notes += table.notes
        self._paths = table.files
        self._drawing = outputs.Drawing.of(self.arguments, [str(name) for name in table.X.columns])
        self._started = time.perf_counter()

    def finish(self) -> Callable[[], None]:
        """The tables and archives are on disk before anything is drawn."""
        folder = self.arguments.out
        record = self._record()
        tests = None
        tables: outputs.Files = {}
        if self.network is not None:
            tables |= outputs.network_files(self.network, "matrices" in self.arguments)
            if self.factors is not None:
                tables |= outputs.factor_files(self.factors, self.network.variables)
        if self.comparison is not None:
            tests = tests_of(self.comparison, self.network)
            tables |= outputs.comparison_files(self.comparison, tests)

        def write() -> None:
            write_results(folder, tables, record)
            self.runner.discard_checkpoints()
            show(describe_results(self.network, tests))
            pictures = self._draw(tests)
            names = ", ".join(name for name in [*tables, *pictures] if not name.startswith("matrix_"))
            show([f"Wrote {names} and {RECORD} in {folder}"])

        return write

    def _draw(self, tests: Network | None) -> list[str]:
        folder = self.arguments.out
        record = read_record(folder)
        assert record is not None
        try:
            pictures = outputs.report_files(self.network, tests, record, self._drawing)
            write_results(folder, pictures, record, adding=True)
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise InputError(
                f"The tables are safe in {folder}, but the report was not written. "
                f"'jointggm report' tries it again. {cause}"
            ) from error
        return list(pictures)

    def _record(self) -> dict[str, Any]:
        main = self.network or self.comparison
        assert main is not None
        assert main.record.data is not None
        sizes = main.record.data.n_samples
        paths = [*self._paths, *(getattr(self.arguments, name) for name in _FURTHER_INPUTS if name in self.arguments)]
        versions = {"jointggm": __version__, "python": platform.python_version()}
        record = {
            "command": self._command(main.record),
            "inputs": list(map(_input, paths)),
            "data": {
                "rows": round(sum(sizes.values())),
                "variables": len(main.variables),
                "groups": list(sizes),
                "notes": [*self.notes, *main.record.notes],
            },
            "seconds": round(time.perf_counter() - self._started, 3),
            "versions": versions | {name: version(name) for name in _LIBRARIES},
        }
        if self.network is not None:
            facts = _without(self.network.info, ("path", "notes")) | {
                "cautions": list(self.network.cautions().values())
            }
            record |= {"method": self.method, "settings": self._settings(), "fit": facts}
        if self.comparison is not None:
            record["comparison"] = _without(self.comparison.info, ("notes",))
        return record

    def _settings(self) -> dict[str, Any]:
        weights = getattr(self.arguments, "penalty_weights", None)
        running = {"random_state": self.runner.seed, "n_jobs": self.runner.n_jobs}
        return self.parameters | running | {"penalty_weights": weights and str(weights)}

    def _command(self, record: Record) -> list[str]:
        """As it was typed, with all that was left to a default or to the data spelled out."""
        words = list(self.arguments.argv)
        if self.arguments.command == "demo":
            return ["jointggm", *words]
        assert record.data is not None
        decided = {"method": self.method} if self.method else {}
        decided |= {decision.option: decision.value for decision in record.data.decisions}
        if record.contrast is not None and record.contrast.denominator is not None:
            decided["denominator"] = record.contrast.denominator
        added = [
            word
            for name, value in decided.items()
            if getattr(self.arguments, name, "auto") == "auto"
            for word in _option(name, value)
        ]
        end = words.index("--") if "--" in words else len(words)
        return ["jointggm", *words[:end], *added, *words[end:]]


def _option(name: str, value: Any) -> list[str]:
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value)
    flag = options.FLAGS[name]
    return [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _input(path: Path) -> dict[str, Any]:
    return {"path": str(path), "sha256": checksum(path) if path.is_file() else None}


def _without(mapping: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name not in names}
