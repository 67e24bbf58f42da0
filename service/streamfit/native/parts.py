"""How kernels call other functions.

numba would optimise each function and turn it into machine code, and do so again inside each caller, and inside each of
theirs. Here that happens once, in the kernel, which takes a third of the time.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Kinds = tuple[Any, ...]  # the types of the arguments


class _Unfinished(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _register(function: Callable[..., Any], compiled: Callable[[Kinds], Any], call: Callable[..., Any]) -> None:
    """Let kernels call it, with positional arguments."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, args: Any, _keywords: Any) -> Any:
            return compiled(tuple(map(numba.types.unliteral, args))).signature

    infer_global(function, numba.types.Function(Template))
    lower_builtin(function, *[numba.types.Any] * len(inspect.signature(function).parameters))(call)


def register_part(function: Callable[..., Any], options: dict[str, Any], attribute: str) -> None:
    """`attribute` is LLVM's: alwaysinline or noinline."""

    @functools.cache
    def compiled(kinds: Kinds) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = flags.no_cpython_wrapper = True
        library = _Unfinished(target.codegen(), function.__qualname__)
        result = compiler.compile_extra(cpu_target.typing_context, target, function, kinds, None, flags, {}, library)
        library.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
        return result

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, args)

    _register(function, compiled, call)


def machine_code(kernel: Any, kinds: Kinds) -> tuple[Any, int]:
    """What numba has compiled or loaded for these types, and the address that other kernels can call."""
    kernel.compile(kinds)
    result = kernel.overloads[kinds]
    return result, result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def call_machine_code(context: Any, builder: Any, pointer: Any, signature: Any, args: Any) -> Any:
    kind = context.call_conv.get_function_type(signature.return_type, signature.args)
    function = builder.bitcast(pointer, kind.as_pointer())
    status, value = context.call_conv.call_function(builder, function, signature.return_type, signature.args, args)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return value


def _name_address(kernel_of: Callable[..., Any], function: Callable[..., Any], kinds: Kinds) -> str:
    """numba's own name for the code differs from one compiling to the next, so a caller could not be cached with it."""
    name = f"{function.__module__}.{function.__name__}.{hashlib.sha256(str(kinds).encode()).hexdigest()[:16]}"
    binding.add_symbol(name, machine_code(kernel_of(function), kinds)[1])
    return name


def register_separate(function: Callable[..., Any], kernel_of: Callable[..., Any]) -> None:
    """Its callers hold only its name, and load its own kernel before they are loaded themselves."""

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        load = functools.partial(_name_address, kernel_of, function, signature.args)
        context.active_code_library._reload_init.add(load)
        kind = context.call_conv.get_function_type(signature.return_type, signature.args)
        declared = cgutils.get_or_insert_function(builder.module, kind, load())
        return call_machine_code(context, builder, declared, signature, args)

    _register(function, lambda kinds: machine_code(kernel_of(function), kinds)[0], call)
