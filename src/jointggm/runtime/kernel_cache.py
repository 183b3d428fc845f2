"""numba's cache on disk, made safe against damaged files and full disks."""

import hashlib
import logging
import pickle
from contextlib import suppress
from functools import cache
from typing import Any

from numba.core import caching, serialize


@cache
def announce_compilation() -> None:
    """Explains the first run's pause, once."""
    logging.getLogger("jointggm").warning("jointggm is compiling its solver. This happens once.")


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code may still unpickle, and would then crash the process."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return hashlib.sha256(payload).digest(), payload

    def rebuild(self, context: Any, saved: tuple[bytes, bytes]) -> Any:
        digest, payload = saved
        if hashlib.sha256(payload).digest() != digest:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(context, pickle.loads(payload))


class KernelCache(caching.FunctionCache):
    """What cannot be loaded is compiled again, and what cannot be saved still runs."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        result = None
        with suppress(Exception):  # Unpickling garbage can raise anything.
            result = super().load_overload(signature, context)
        # numba numbers its data files, so a rewritten index may point at the code for other types.
        if result is not None and result.signature.args == tuple(signature):
            return result
        announce_compilation()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            try:
                super().save_overload(signature, result)
            except Exception:  # Saving reads the index first, so a damaged one must be emptied.
                self.flush()
                super().save_overload(signature, result)
