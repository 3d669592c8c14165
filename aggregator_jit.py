"""numba's compiler, less the waste that makes up half of a first run. `aggregator` and `experts` both use it.

This leans on numba's internals, which is why pyproject.toml caps its version.
"""

import gc
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler, types


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """Collects garbage once for each function. Left alone, Python would sweep all that is compiled again and again."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            gc.collect(0)
            if was_enabled:
                gc.enable()

    # CPython keeps frames in chunks of 16 kB, and numba's deep calls would have it map and unmap one 300,000 times.
    # A large frame gets a large chunk, with room for all the calls below it.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=2**16)


class InnerCompiler(Compiler):
    """For a function that only compiled code calls: it is optimised and made into machine code with its caller.

    numba would do both for the function alone, and then again at each level of the calls above it.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def without_literals(dispatcher: Any) -> Any:
    """numba would compile a function again for each whole number that a caller writes out as an argument."""
    if template_for := getattr(dispatcher, "get_call_template", None):  # a plain function under NUMBA_DISABLE_JIT
        dispatcher.get_call_template = lambda args, kws: template_for(tuple(map(types.unliteral, args)), kws)
    return dispatcher


class _LinkedOnly(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds LLVM's instructions for callers to link. It never runs, so it needs no environment either."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
