"""How kernels call a user's Python function."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from aggregator.core.jit import primitive

_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double)


class Callback:
    """A Python function at an address that kernels can call. An exception cannot cross them, so it is kept."""

    def __init__(self, function: Callable[[float, float], float]) -> None:
        self.error: BaseException | None = None
        self._function = function
        self._pointer = _FUNCTION(self._call)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value or 0

    def _call(self, forecast: float, y: float) -> float:
        try:
            return math.nan if self.error else float(self._function(forecast, y))
        except BaseException as error:
            self.error = error
            return math.nan

    def reraise(self) -> None:
        error, self.error = self.error, None
        if error:
            raise error


@primitive(lambda address, forecast, y: _FUNCTION(address)(forecast, y))
def call_back(_: Any, address: Any, forecast: Any, y: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2).as_pointer()
        return builder.call(builder.inttoptr(args[0], pointer), args[1:])

    return types.float64(types.int64, types.float64, types.float64), generate
