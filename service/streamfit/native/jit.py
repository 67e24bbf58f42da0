"""How the row-by-row loops are compiled.

A `kernel` is called from Python, releases the GIL and is cached on disk. An `inner` function is compiled into the
kernels that call it, and is plain Python when a test calls it. A `subroutine` is an inner function that stays a
call, since it is large or seldom needed. None allocates, so numba's reference counting, which would cost more than the
arithmetic, is off.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from streamfit.native.cache import KernelCache
from streamfit.native.parts import register_part, register_separate

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Records = NDArray[Any]

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _kernel_of(function: Callable[..., Any], releases_gil: bool = True) -> Any:
    compiled = numba.njit(nogil=releases_gil, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Function) -> Function:
    return cast(Function, _kernel_of(function))


def kernel_with_gil(function: Function) -> Function:
    """For a call so short that releasing the GIL and taking it back would be much of its time."""
    return cast(Function, _kernel_of(function, releases_gil=False))


def inner(function: Function) -> Function:
    register_part(function, _OPTIONS, "alwaysinline")
    return function


def subroutine(function: Function) -> Function:
    register_part(function, _OPTIONS, "noinline")
    return function


def separate(function: Function) -> Function:
    """A subroutine that is compiled and cached by itself, so that another process can do that at the same time."""
    register_separate(function, _kernel_of)
    return function


def inlined(function: Function) -> Function:
    """For an inner function that returns views, which a compiled call cannot."""
    return cast(Function, numba.njit(inline="always")(function))


def awaits_compiling(function: Callable[..., Any]) -> bool:
    """Whether a kernel is not in the cache yet, and could be put there."""
    cache: KernelCache = cast(Any, function)._cache
    return cache.is_empty and cache.is_writable
