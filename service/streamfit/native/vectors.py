"""A few numbers that are held in vector registers inside a kernel, and as a numpy array outside one.

numba does not vectorise loops this short by itself. With this type, twelve SGD learners or a layer of 32 units read as
they would in numpy, and cost little more than one. A vector is `DOUBLES` float64s or `SINGLES` float32s, as the array
that it is loaded from, or a stretch of four float64s. It has + - * / with another of its kind or with a number,
and the functions below.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import NDArray

DOUBLES, SINGLES = 12, 32
Vector = NDArray[Any]
Numbers = TypeVar("Numbers", float, Vector)


class _VectorType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, number: Any, count: int = 0) -> None:
        self.number, self.count = number, count or (DOUBLES if number == numba.float64 else SINGLES)
        super().__init__(f"vector of {self.count} {number}")

    @property
    def registers(self) -> Any:
        """Not one long vector, which LLVM takes apart into numbers at every branch."""
        if self.number == numba.float64:
            return ir.ArrayType(ir.VectorType(ir.DoubleType(), 4), self.count // 4)
        return ir.ArrayType(ir.VectorType(ir.FloatType(), 8), self.count // 8)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.registers)


def load(values: NDArray[Any]) -> Vector:
    return values[: DOUBLES if values.dtype == np.float64 else SINGLES].copy()


def store(values: NDArray[Any], vector: Vector) -> None:
    values[: len(vector)] = vector


def load_four(values: NDArray[np.float64], start: Any) -> Vector:
    return values[start : start + 4].copy()


def store_at(values: NDArray[Any], start: Any, vector: Vector) -> None:
    values[start : start + len(vector)] = vector


def fma(a: float, b: Numbers, c: Numbers) -> Numbers:
    """a · b + c. A kernel rounds only once."""
    return a * b + c


def first(vector: Vector) -> float:
    return float(vector[0])


def total(vector: Vector) -> float:
    return float(np.sum(vector))


def least(vector: Vector) -> float:
    return float(np.min(vector))


def root(vector: Vector) -> Vector:
    return np.sqrt(vector)


def where_positive(condition: Vector, vector: Vector) -> Vector:
    """0 elsewhere."""
    return np.where(condition > 0, vector, 0)


def _compiled(function: Any, result: Callable[..., Any], *kinds: Any) -> Callable[[Callable[..., Any]], None]:
    """Registers the code that a kernel runs in place of `function`. `result` gives its type from the arguments'."""

    def register(emit: Callable[..., Any]) -> None:
        @infer_global(function)
        class Template(AbstractTemplate):  # type: ignore[misc]
            def generic(self, args: Any, _keywords: Any) -> Any:
                matches = len(args) == len(kinds) and all(map(isinstance, args, kinds))
                return result(*args)(*args) if matches else None

        lower_builtin(function, *kinds)(emit)

    return register


def _pointers(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> list[Any]:
    """To the registers' places in the first argument, from any index that the second gives."""
    start, register = context.make_array(signature.args[0])(context, builder, args[0]).data, vector.registers.element
    if len(args) > 1 and isinstance(signature.args[1], numba.types.Integer):
        start = builder.gep(start, [args[1]])
    start = builder.bitcast(start, register.as_pointer())
    return [builder.gep(start, [cgutils.int32_t(i)], source_etype=register) for i in range(vector.registers.count)]


def _shuffled(builder: Any, register: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(register, register, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def broadcast(builder: Any, register: Any, number: Any) -> Any:
    """A register of this type with the number in every lane."""
    one = builder.insert_element(register(ir.Undefined), number, cgutils.int32_t(0))
    return _shuffled(builder, one, [0] * register.count)


def _folded(builder: Any, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
    """Join the numbers pairwise, in an order that is the same on every processor."""
    rest = functools.reduce(join, cgutils.unpack_tuple(builder, vector))
    while rest.type.count > 2:
        half = rest.type.count // 2
        rest = join(*(_shuffled(builder, rest, list(range(start, start + half))) for start in (0, half)))
    return join(*(builder.extract_element(rest, cgutils.int32_t(i)) for i in (0, 1)))


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = signature.return_type
    pointers = _pointers(context, builder, signature, args, vector)
    return cgutils.pack_array(builder, [builder.load(at, align=4, typ=vector.registers.element) for at in pointers])


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    for i, pointer in enumerate(_pointers(context, builder, signature, args, signature.args[-1])):
        builder.store(builder.extract_value(args[-1], i), pointer, align=4)
    return context.get_dummy_value()


_compiled(load, lambda array: _VectorType(array.dtype), numba.types.Array)(_load)
_compiled(load_four, lambda array, _: _VectorType(array.dtype, 4), numba.types.Array, numba.types.Integer)(_load)
_compiled(store, lambda *_: numba.void, numba.types.Array, _VectorType)(_store)
_compiled(store_at, lambda *_: numba.void, numba.types.Array, numba.types.Integer, _VectorType)(_store)


def _call(builder: Any, instruction: str, *registers: Any) -> Any:
    kind = registers[0].type
    name, signature = f"llvm.{instruction}.v{kind.count}{kind.element.intrinsic_name}", [kind] * len(registers)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, signature), name), registers
    )


@_compiled(fma, lambda *_: numba.float64, numba.types.Float, numba.types.Float, numba.types.Float)
def _fma(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.fma(*args)


@_compiled(fma, lambda _a, b, _c: b, numba.types.Float, _VectorType, _VectorType)
def _vector_fma(_context: Any, builder: Any, signature: Any, args: Any) -> Any:
    a = broadcast(builder, signature.return_type.registers.element, args[0])
    pairs = zip(*(cgutils.unpack_tuple(builder, vector) for vector in args[1:]), strict=True)
    return cgutils.pack_array(builder, [_call(builder, "fma", a, b, c) for b, c in pairs])


@_compiled(first, lambda vector: vector.number, _VectorType)
def _first(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return builder.extract_element(builder.extract_value(args[0], 0), cgutils.int32_t(0))


@_compiled(total, lambda vector: vector.number, _VectorType)
def _total(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return _folded(builder, args[0], builder.fadd)


@_compiled(least, lambda vector: vector.number, _VectorType)
def _least(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return _folded(builder, args[0], lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@_compiled(root, lambda vector: vector, _VectorType)
def _root(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
    return cgutils.pack_array(
        builder, [_call(builder, "sqrt", part) for part in cgutils.unpack_tuple(builder, args[0])]
    )


def _elementwise(function: Any, apply: Callable[[Any, Any, Any], Any]) -> None:
    def registers_of(context: Any, builder: Any, kind: Any, value: Any, vector: Any) -> Any:
        if kind == vector:
            return cgutils.unpack_tuple(builder, value)
        number = context.cast(builder, value, kind, vector.number)
        return [broadcast(builder, vector.registers.element, number)] * vector.registers.count

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (
            registers_of(context, builder, signature.args[i], args[i], signature.return_type) for i in (0, 1)
        )
        return cgutils.pack_array(builder, [apply(builder, a, b) for a, b in zip(left, right, strict=True)])

    for kinds in ((_VectorType, _VectorType), (_VectorType, numba.types.Number), (numba.types.Number, _VectorType)):
        _compiled(function, lambda a, b: a if isinstance(a, _VectorType) else b, *kinds)(emit)


_elementwise(operator.add, ir.IRBuilder.fadd)
_elementwise(operator.sub, ir.IRBuilder.fsub)
_elementwise(operator.mul, ir.IRBuilder.fmul)
_elementwise(operator.truediv, ir.IRBuilder.fdiv)
_elementwise(
    where_positive, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, a.type(None)), b, b.type(None))
)
