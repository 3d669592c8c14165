"""Rows of `LANES` numbers as single values in kernels, on which arithmetic compiles to vector instructions.

A rule that runs one learner at many rates keeps the rates in its arrays' last axis, and is written as if for one rate.
LLVM would unroll a loop this short, and leave it scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from aggregator.core.jit import INLINED, primitive

LANES = 16
Lanes = Any
"""A value of `LANES` floats, with + − × and /, also by plain numbers. It exists only in compiled code."""


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES, _VECTOR = _LanesType("lanes"), ir.VectorType(ir.DoubleType(), LANES)
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, row: Any) -> Any:
    return builder.bitcast(context.make_array(kind)(context, builder, row).data, _VECTOR.as_pointer())


def _as_vector(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@primitive(np.copy)
def load(_: Any, row: Any) -> Any:
    """The values of a contiguous row of `LANES` floats."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, row, args[0]), align=8)

    return _LANES(row), generate


@primitive(np.copyto)
def store(_: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(_as_vector(context, builder, value, args[1]), _address(context, builder, row, args[0]), align=8)

    return types.none(row, value), generate


@primitive(lambda number: np.full(LANES, number, float))
def spread(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _LANES(number), lambda context, builder, signature, args: _as_vector(context, builder, number, args[0])


@primitive(np.sum)
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_element(args[0], ir.IntType(32)(n)) for n in range(LANES)]
        while len(terms) > 1:
            terms = [builder.fadd(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return terms[0]

    return types.float64(lanes), generate


def _lane_by_lane(plain: Callable[..., Any], instruction: Callable[..., Any]) -> Any:
    @primitive(plain)
    def operation(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            left, right = _as_vector(context, builder, a, args[0]), _as_vector(context, builder, b, args[1])
            return instruction(builder, left, right)

        return _LANES(a, b), generate

    return operation


def _define(symbols: tuple[Any, Any], instruction: Callable[..., Any]) -> None:
    operation = _lane_by_lane(symbols[0], lambda builder, a, b: instruction(builder, a, b, flags=["contract"]))

    def implement(a: Any, b: Any) -> Any:
        return (lambda a, b: operation(a, b)) if _LANES in (a, b) else None

    for symbol in symbols:
        overload(symbol, strict=False, jit_options=INLINED)(implement)


at_least = _lane_by_lane(np.maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
at_most = _lane_by_lane(np.minimum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define((operator.add, operator.iadd), ir.IRBuilder.fadd)
_define((operator.sub, operator.isub), ir.IRBuilder.fsub)
_define((operator.mul, operator.imul), ir.IRBuilder.fmul)
_define((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv)
