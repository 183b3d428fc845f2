"""The error that a user can put right, and the wording that its messages share."""

from collections.abc import Iterable


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


def listing(items: Iterable[object], limit: int = 6) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
