"""The one place that configures numba.

Compiled code never allocates: its callers hand it every array. That lets it run without numba's
reference counting, so a slice or a call costs nothing, and it compiles sooner.
"""

import hashlib
import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numba
from numba.core.types.containers import BaseNamedTuple
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload, register_jitable

from jointggm.errors import InputError
from jointggm.runtime.kernel_cache import KernelCache, announce_compilation

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)

# Sums may be reordered and fused. Infinities and NaNs keep their meaning.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}

_compiled_modules = {__name__, KernelCache.__module__}  # Those whose edits can change a kernel.
_generic_classes: set[type] = set()


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that only kernels and other compiled functions call."""
    _compiled_modules.add(function.__module__)
    return register_jitable(**_OPTIONS)(function)


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """Like `compiled`, for a function so short that the call would cost more than the body."""
    _compiled_modules.add(function.__module__)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def compiled_methods(cls: C) -> C:
    """Let compiled code call the public methods of a NamedTuple class.

    A kernel that takes an instance as its first argument is generic in it, and unlike one that takes a
    jitclass or a function, it can be cached.
    """
    _generic_classes.add(cls)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _overload(name, tuple(inspect.signature(member).parameters))
    return cls


def overridable(function: Callable[P, R]) -> Callable[P, R]:
    """Like `inlined`, but the class of the first argument may replace it with a method of the same name."""

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, function.__name__, function)

    _compiled_modules.add(function.__module__)
    overload(function, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(
        _signed(choose, tuple(inspect.signature(function).parameters))
    )
    return function


def _signed(function: Callable[..., Any], parameters: tuple[str, ...]) -> Callable[..., Any]:
    plain = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in parameters]
    vars(function)["__signature__"] = inspect.Signature(plain)
    return function


@cache
def _overload(method: str, parameters: tuple[str, ...]) -> None:
    """numba takes one overload for all tuple classes with a method of this name, so they share a signature."""

    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, method)

    options = {"jit_options": {"forceinline": True, **_OPTIONS}, "strict": False}
    overload(choose, **options)(_signed(choose, parameters))
    template: Any = make_overload_method_template(BaseNamedTuple, method, choose, inline="never", **options)

    @infer_getattr
    class OurClassesOnly(template):
        """numba's `overload_method` would hide a field of this name in everybody's tuples."""

        def _resolve(self, tuple_type: Any, name: str) -> Any:
            owner = tuple_type.instance_class
            is_ours = owner in _generic_classes and inspect.isfunction(getattr(owner, name, None))
            return super()._resolve(tuple_type, name) if is_ours else None


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatchers: dict[type, Any] = {}
    lock = threading.Lock()

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        first = type(arguments[0])
        if first not in dispatchers:
            with lock:
                dispatchers.setdefault(first, _dispatcher(function, first))
        return dispatchers[first](*arguments, **keywords)

    return call


def _dispatcher(function: Any, first: type) -> Any:
    if numba.config.DISABLE_JIT:
        raise InputError(
            "NUMBA_DISABLE_JIT is set, but jointggm's solvers use vector instructions that exist only in compiled "
            "code. Unset it, both in the environment and in any .numba_config.yaml."
        )
    # numba names a cache file after the function, and watches only that function's own source file. With
    # a digest in the name, it also notices an edit to a callee and tells two classes of one name apart.
    modules = {function.__module__}
    if first in _generic_classes:
        modules.add(first.__module__)
    digest = hashlib.sha256(f"{first.__module__}.{first.__qualname__}".encode())
    sources = [_source(module) for module in sorted(_with_callees(modules))]
    digest.update(b"".join(source or b"" for source in sources))
    copy = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    copy.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(copy)
    if None not in sources:
        with suppress(RuntimeError):  # No cache folder is writable.
            dispatcher._cache = KernelCache(copy)
            return dispatcher
    announce_compilation()
    return dispatcher


def _with_callees(modules: set[str]) -> set[str]:
    """These modules, and all whose compiled code or tuple classes they import, however indirectly."""
    found = set(modules)
    pending = list(modules)
    while pending:
        for member in list(vars(sys.modules[pending.pop()]).values()):
            home = getattr(member, "__module__", None)
            is_tuple_class = isinstance(member, type) and issubclass(member, tuple)
            is_compiled = home in _compiled_modules or is_tuple_class
            if is_compiled and home and home not in found:
                found.add(home)
                pending.append(home)
    return found


@cache
def _source(module: str) -> bytes | None:
    """None for a module typed into a prompt or notebook, whose edits nothing could detect."""
    path = getattr(sys.modules[module], "__file__", None)
    return Path(path).read_bytes() if path and Path(path).is_file() else None
