"""A kernel that is called again and again with the same arrays.

numba looks up the arguments' types and unpacks each array at every call, which takes longer than learning a row. Here
they are unpacked once, into a buffer, and a small kernel passes the buffer's contents on.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from streamfit.native.jit import Bytes, kernel, kernel_with_gil
from streamfit.native.parts import call_machine_code, machine_code

_BUFFER_BYTES = 4096


class _Arguments(numba.types.Type):  # type: ignore[misc]
    """The address of a buffer that holds the arguments of a kernel with this signature."""

    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"arguments of {signature}")


register_model(_Arguments)(models.OpaqueModel)
unbox(_Arguments)(lambda _kind, number, compiler: NativeValue(compiler.pyapi.long_as_voidptr(number)))


@intrinsic  # type: ignore[untyped-decorator]
def _store(_context: Any, buffer: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        assert context.get_abi_sizeof(values[1].type) <= _BUFFER_BYTES
        start = context.make_array(buffer)(context, builder, values[0]).data
        builder.store(values[1], builder.bitcast(start, values[1].type.as_pointer()))

    return numba.void(buffer, arguments), emit


@intrinsic  # type: ignore[untyped-decorator]
def _call(_context: Any, address: Any, arguments: Any) -> Any:
    result, kinds = arguments.signature.return_type, arguments.signature.args

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        stored = builder.bitcast(values[1], context.get_value_type(numba.types.Tuple(kinds)).as_pointer())
        pointer, unpacked = (
            builder.inttoptr(values[0], cgutils.voidptr_t),
            cgutils.unpack_tuple(builder, builder.load(stored)),
        )
        return call_machine_code(context, builder, pointer, arguments.signature, unpacked)

    return result(address, arguments), emit


@kernel
def _unpack(buffer: Bytes, arguments: tuple[Any, ...]) -> None:
    _store(buffer, arguments)


@kernel
def _pass_on(address: int, arguments: Any) -> Any:
    return _call(address, arguments)


@kernel_with_gil
def _pass_on_with_gil(address: int, arguments: Any) -> Any:
    return _call(address, arguments)


def bound(function: Any, *arguments: Any, keeps_gil: bool) -> Callable[[], Any]:
    """A kernel with its arguments."""
    compiled, address = machine_code(function, tuple(map(numba.typeof, arguments)))
    buffer = np.empty(_BUFFER_BYTES, np.uint8)
    _unpack(buffer, arguments)
    passer: Any = _pass_on_with_gil if keeps_gil else _pass_on
    pass_on = passer.compile((numba.int64, _Arguments(compiled.signature)))
    call = functools.partial(pass_on, address, buffer.ctypes.data)
    call.__dict__["kept_alive"] = buffer, arguments
    return call
