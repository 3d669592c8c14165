"""The array types that the package passes around, and the way in which its loops over them are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from aggregator_jit import Compiler, InnerCompiler, without_literals

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
Ints: TypeAlias = NDArray[np.int64]
Column: TypeAlias = NDArray[Any]

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}


def compiled(function: Kernel) -> Kernel:
    """Compile on first use. Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning."""
    return cast(Kernel, njit(cache=True, pipeline_class=Compiler, **_OPTIONS)(function))


def inner(function: Kernel) -> Kernel:
    """The same for a function that only compiled code of its own file calls, which compiles sooner."""
    dispatcher = njit(no_cpython_wrapper=True, pipeline_class=InnerCompiler, **_OPTIONS)(function)
    return cast(Kernel, without_literals(dispatcher))
