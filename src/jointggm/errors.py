"""What users are told when something is wrong."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class NotTwoGroups(InputError):
    """A method for two groups was given another number."""


class NoEstimate(InputError):
    """At these penalties the problem is infeasible or unbounded, or its answer too dense. Larger ones may work."""


class TooLarge(NoEstimate):
    """The job would not fit in memory."""


class EstimateWarning(UserWarning):
    """The fit succeeded, but its result needs care."""


def needing(module: str, purpose: str) -> Any:
    """Import an optional dependency."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs the package {module.split('.')[0]}. Install jointggm with its 'all' extra."
        ) from None


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
