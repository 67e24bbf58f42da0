"""Functions that are compiled only as parts of the kernels that call them.

numba would optimise each of them and turn it into machine code, and do so again inside each caller, and inside each of
theirs. Here that happens once, in the kernel, which takes a third of the time.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numba
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def register_part(function: Callable[..., Any], options: dict[str, Any], attribute: str) -> None:
    """Let kernels call it, with positional arguments. `attribute` is LLVM's: alwaysinline or noinline."""

    @functools.cache
    def compiled(kinds: tuple[Any, ...]) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Unfinished(target.codegen(), function.__qualname__)
        result = compiler.compile_extra(cpu_target.typing_context, target, function, kinds, None, flags, {}, library)
        library.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
        return result

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, args: Any, _keywords: Any) -> Any:
            return compiled(tuple(map(numba.types.unliteral, args))).signature

    infer_global(function, numba.types.Function(Template))

    @lower_builtin(function, *[numba.types.Any] * len(inspect.signature(function).parameters))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)
