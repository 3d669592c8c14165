"""How the round loop and its parts are compiled and cached."""

import functools
import hashlib
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic, overload, register_jitable

from aggregator_jit import Compiler, InnerCompiler

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate, so numba's reference counting is off: it would cost more than a small round does.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = OPTIONS | {"forceinline": True, "pipeline_class": InnerCompiler}
REORDER = {"reassoc", "contract", "nsz"}
FINITE = REORDER | {"nnan", "ninf"}
_HOLDS_KERNELS = re.compile(rb"@\w*kernel\b|@primitive|def weigh\(|\nHEAD = ")


def kernel(function: F) -> F:
    """Make a function callable from compiled code, inlined and vectorised. It must never meet NaN or infinity."""
    return cast(F, register_jitable(**INLINED, fastmath=FINITE)(function))


def nan_kernel(function: F) -> F:
    """A kernel that may meet NaN and infinity."""
    return cast(F, register_jitable(**INLINED, fastmath=REORDER)(function))


def method_kernel(function: F) -> F:
    """In compiled code, make `function(state, ...)` run the method of the same name of the NamedTuple `state`."""

    @functools.wraps(function)
    def choose(state: Any, *_: Any) -> Any:
        return getattr(state.instance_class, function.__name__)

    overload(function, strict=False, jit_options=INLINED | {"fastmath": FINITE})(choose)
    return function


def primitive(plain: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Define an operation by its LLVM instructions. `plain` does the same in Python, for `NUMBA_DISABLE_JIT=1`."""
    return lambda definition: plain if numba.config.DISABLE_JIT else intrinsic(definition)


@functools.cache
def fingerprint(package: Path = Path(__file__).parents[1]) -> str:
    """A digest of every source file in the package that holds kernels, or constants for them."""
    sources = (path.read_bytes() for path in sorted(package.rglob("*.py")))
    return hashlib.sha256(b"".join(filter(_HOLDS_KERNELS.search, sources))).hexdigest()[:12]


_entries: dict[tuple[Callable[..., Any], type], Any] = {}


def entry(function: F, *example: Any) -> F:
    """Compile a function for arguments like these, or load it from the disk cache.

    numba's cache notices edits to the function's own file only, so the cached name carries the fingerprint of all
    kernels, and a user's own rule is never cached. The result skips numba's type dispatch, which costs more than a
    round. Later calls must therefore pass the same types as `example`, whose first element picks the variant, and
    contiguous arrays.
    """
    if numba.config.DISABLE_JIT:
        return cast(F, functools.partial(_interpret, function))
    kind = type(example[0])
    if (function, kind) not in _entries:
        variant = types.FunctionType(function.__code__, function.__globals__)
        variant.__qualname__ = f"{function.__name__}_{kind.__name__}_{fingerprint()}"
        is_ours = kind.__module__.partition(".")[0] in ("aggregator", "numpy")
        dispatcher = numba.njit(variant, cache=is_ours, pipeline_class=Compiler, fastmath=REORDER, **OPTIONS)
        signature = tuple(map(numba.typeof, example))
        _entries[function, kind] = dispatcher, dispatcher.compile(signature)
    _, call = _entries[function, kind]
    return cast(F, lambda *arguments: call(*arguments))  # river sizes a model by walking it, and stops at functions


def _interpret(function: Callable[..., Any], *arguments: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*map(_with_attributes, arguments))


class _Record(np.void):  # type: ignore[misc]
    """Unlike in `np.record`, a field such as `mean` comes before numpy's method of that name."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in super().__getattribute__("dtype").names else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _with_attributes(value: Any) -> Any:
    """The same arrays, with the fields of their records as attributes, which is how kernels reach them."""
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view((_Record, value.dtype))
    if hasattr(value, "_fields"):
        return value._make(map(_with_attributes, value))
    return value
