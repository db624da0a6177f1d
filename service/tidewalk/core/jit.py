"""Compiles and caches kernels. This is the only module that touches numba, internals included.

A kernel is a function that runs as machine code. An intrinsic is an operation for kernels that is
written as LLVM instructions.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast, overload

import numba
import platformdirs
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from tidewalk.core.fingerprint import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
_CACHE_ROOT = Path(_CONFIG.CACHE_DIR or platformdirs.user_cache_dir("tidewalk"))


def _cache_folder(file: Path) -> str:
    """The folder for a file's compiled kernels, named after all that can change them.

    numba's own cache misses an edit to a callee or a constant in another file, and a change of
    bounds checking.
    """
    checking = "-checked" if _CONFIG.BOUNDSCHECK else ""
    return str(_CACHE_ROOT / f"{file.stem}-{fingerprint(file)[:16]}{checking}")


def _compile(function: Function, **options: Any) -> Function:
    usual = _CONFIG.CACHE_DIR
    _CONFIG.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename))
    try:
        compiler = numba.njit(
            cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
        )
        return cast(Function, compiler(function))
    finally:
        _CONFIG.CACHE_DIR = usual


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, fastmath: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, fastmath: bool = False) -> Any:
    """Compile a function that allocates nothing and returns no array.

    That spares it reference counting, which otherwise costs two atomic operations for each array
    in each tuple on each call.
    """
    compiler = functools.partial(_compile, _nrt=False, fastmath=fastmath)
    return compiler(function) if function else compiler


def allocating_kernel(function: Function) -> Function:
    """Compile a function that creates arrays."""
    return _compile(function, _nrt=True)


def helper_kernel(function: Function) -> Function:
    """Compile a kernel that only other kernels call. Python cannot, which saves compile time."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inlined_kernel(function: Function) -> Function:
    """Compile a helper kernel that is always inlined into its callers."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def with_wide_integers(compiled: Function) -> Function:
    """Make other kernels pass every integer to this one as int64, so that it is compiled once.

    Otherwise numba compiles a version for each width of integer, and for each constant.
    """
    dispatcher: Any = compiled
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve(
        tuple(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds), named
    )
    return compiled


class Argument(NamedTuple):
    """One argument of an intrinsic: its type in numba, and its value in LLVM."""

    kind: Any
    value: Any


class Emitter:
    """Writes one call of an intrinsic. `builder` is llvmlite's; the methods unpack arguments."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context, self.builder = context, builder

    def cast(self, number: Argument, dtype: type) -> Any:
        """Convert a number to a numpy type."""
        return self._context.cast(self.builder, number.value, number.kind, _numba_type(dtype))

    def items(self, values: Argument) -> list[Any]:
        """Unpack a tuple."""
        return list(cgutils.unpack_tuple(self.builder, values.value))

    def parts(self, values: Argument) -> list[Argument]:
        """Unpack a tuple, with the types of its items."""
        return list(map(Argument, values.kind, self.items(values)))

    def tuple_of(self, values: Sequence[Any]) -> Any:
        """Pack a tuple whose items are not all of one type."""
        return cgutils.make_anonymous_struct(self.builder, values)

    def data(self, array: Argument) -> Any:
        """Return a pointer to an array's first element."""
        return self._array(array).data

    def element(self, array: Argument, indices: Sequence[Any]) -> Any:
        """Return a pointer to `array[indices]`, without checking bounds."""
        unpacked = self._array(array)
        return cgutils.get_item_pointer(self._context, self.builder, array.kind, unpacked, indices)

    def record(self, array: Argument, index: Any) -> Argument:
        """Return the record `array[index]`."""
        return Argument(array.kind.dtype, self.element(array, [index]))

    def fold(self, step: Callable[[Any, Any], Any], array: Argument, total: Any) -> Any:
        """Write a loop that does `total = step(element, total)` for each element of an array."""
        builder, place = self.builder, cgutils.alloca_once_value(self.builder, total)
        with cgutils.for_range(builder, self._array(array).nitems) as loop:
            element = builder.load(self.element(array, [loop.index]))
            builder.store(step(element, builder.load(place)), place)
        return builder.load(place)

    def field(self, record: Argument, name: str, llvm_type: Any) -> Any:
        """Return a pointer of the given type to a record's field."""
        offset = record.kind.offset(name)
        return cgutils.get_record_member(self.builder, record.value, offset, llvm_type)

    def size_of(self, llvm_type: Any) -> int:
        return int(self._context.get_abi_sizeof(llvm_type))

    def call(self, name: str, returns: Any, arguments: Sequence[Any]) -> Any:
        """Call one of LLVM's own functions."""
        signature = ir.FunctionType(returns, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def _array(self, array: Argument) -> Any:
        return self._context.make_array(array.kind)(self._context, self.builder, array.value)


def intrinsic(returns: Any = None, **takes: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(emitter, *arguments)`, which returns an LLVM value or None, into an intrinsic.

    `returns` is its result's type, and `takes` has a type for each argument that is to be
    converted first. A type is numpy's, a tuple of those, or one from `register_type`.
    """

    def define(emit: Callable[..., Any]) -> Any:
        _, *names = inspect.signature(emit).parameters

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = emit(Emitter(context, builder), *map(Argument, signature.args, values))
            return context.get_dummy_value() if result is None else result

        @functools.wraps(emit)
        def resolve(_: Any, *kinds: Any) -> Any:
            wanted = (takes.get(name, kind) for name, kind in zip(names, kinds, strict=True))
            return _numba_type(returns)(*map(_numba_type, wanted)), lower

        return extending.intrinsic(resolve)

    return define


class _RegisterType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


extending.register_model(_RegisterType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.llvm_type)
)


def register_type(name: str, llvm_type: Any) -> Any:
    """Define a type of value that kernels keep in a register, such as a vector."""
    return _RegisterType(name, llvm_type)


def overload_operator(operation: Any, kind: Any, implementation: Any) -> None:
    """Make a binary operator between two values of a registered type call an intrinsic."""

    def choose(left, right):  # type: ignore[no-untyped-def]
        if left == right == kind:
            return lambda left, right: implementation(left, right)
        return None

    extending.overload(operation, jit_options={"forceinline": True})(choose)


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return types.Tuple(list(map(_numba_type, kind)))
    if kind is None:
        return types.void
    return kind if isinstance(kind, types.Type) else numba.from_dtype(kind)
