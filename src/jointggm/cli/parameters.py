"""From the options of `fit` to a method and its parameters."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from jointggm.cli import options
from jointggm.data.describing import DesignOptions
from jointggm.data.preparation import Preparation
from jointggm.errors import InputError
from jointggm.io.matrices import read_matrix
from jointggm.io.pairs import read_known_pairs
from jointggm.models.penalised import PenalisedModel
from jointggm.registry import DEFAULT_METHOD, METHODS
from jointggm.selection.tuning import Tuning

_ANY_METHOD = ("reference", "random_state", "n_jobs")  # The comparison has a reference too.


def choose_method(arguments: Namespace) -> str:
    """An option of the penalised methods asks for the first of them."""
    if "method" in arguments:
        return str(arguments.method)
    return "group" if options.given(arguments, options.TUNING | options.PENALISED) else DEFAULT_METHOD


def parameters_of(arguments: Namespace, method: str) -> dict[str, Any]:
    """Every parameter of the method, as given or at its default."""
    defaults = _defaults(method)
    given = options.given(
        arguments, options.COMMON | options.MODEL | options.EDGES | options.TUNING | options.PENALISED
    )
    given.pop("known_pairs", None)
    if unused := [name for name in given if name not in defaults and name not in _ANY_METHOD]:
        takers = [name for name in METHODS if unused[0] in _defaults(name)]
        raise InputError(f"`{unused[0]}` does not apply to --method {method}. It is for {', '.join(takers)}.")
    if fixed := [name for name in given if name in METHODS[method].fixed]:
        raise InputError(f"`{fixed[0]}` does not apply to --method {method}. Use --method {given[fixed[0]]} or latent.")
    if "known_pairs" in arguments and "penalty_weights" in arguments:
        raise InputError("`known_pairs` and `penalty_weights` each hold the prior knowledge. Give only one of them.")
    return {**defaults, **METHODS[method].fixed} | {name: _as_parameter(name, value) for name, value in given.items()}


def with_known_pairs(parameters: dict[str, Any], path: Path, variables: list[str], notes: list[str]) -> dict[str, Any]:
    return parameters | {"penalty_weights": read_known_pairs(path, variables, notes)}


def _defaults(method: str) -> dict[str, Any]:
    model_type = METHODS[method].model_type()
    parts = [DesignOptions, Preparation, *([Tuning] if issubclass(model_type, PenalisedModel) else []), model_type]
    return {member.name: member.default for part in parts for member in fields(part) if member.repr}


def _as_parameter(name: str, value: Any) -> Any:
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
