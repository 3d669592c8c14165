"""Operations written so that LLVM vectorises the loops that use them."""

import itertools
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from aggregator.core.jit import kernel, primitive

_TAYLOR = tuple(1 / math.factorial(n) for n in range(13))


@primitive(lambda bits: np.int64(bits).view(np.float64))
def _from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda context, builder, signature, args: builder.bitcast(
        args[0], ir.DoubleType()
    )


@primitive(lambda condition, yes, no: np.float64(yes if condition else no))
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` with both worked out first: a branch may keep a loop from being vectorised."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.select(*args)


@primitive(np.fmax)
def larger(_: Any, a: Any, b: Any) -> Any:
    """`max` for a running maximum: LLVM does not vectorise a loop that carries numba's own."""
    return _llvm_function("llvm.maxnum")


@primitive(np.fmin)
def smaller(_: Any, a: Any, b: Any) -> Any:
    """`min`, likewise."""
    return _llvm_function("llvm.minnum")


def _llvm_function(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        double = ir.DoubleType()
        return builder.call(
            builder.module.declare_intrinsic(name, [double], ir.FunctionType(double, [double] * 2)), args
        )

    return types.float64(types.float64, types.float64), generate


@primitive(lambda terms, x: np.polyval(terms[::-1], x))
def polynomial(_: Any, terms: Any, x: Any) -> Any:
    """Σ terms[n]·xⁿ for a tuple of terms, written out in full. Pairing them off (Estrin) shortens the wait."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, power = [builder.extract_value(args[0], n) for n in range(len(terms))], args[1]
        while len(values) > 1:
            pairs = itertools.zip_longest(values[::2], values[1::2])
            values = [even if odd is None else builder.fadd(even, builder.fmul(odd, power)) for even, odd in pairs]
            power = builder.fmul(power, power)
        return values[0]

    return types.float64(terms, types.float64), generate


@kernel
def exp(x: float) -> float:
    """eˣ for x ≤ 700, to 1e-13, and 0 below -700. Unlike `math.exp`, a loop over it is vectorised."""
    bounded = max(x, -700.0)
    twos = np.rint(bounded * (1 / math.log(2)))
    rest = bounded - twos * math.log(2)
    return float(choose(x > -700.0, polynomial(_TAYLOR, rest) * _from_bits((np.int64(twos) + 1023) << 52), 0.0))
