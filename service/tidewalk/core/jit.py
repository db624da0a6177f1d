"""How every kernel is compiled and cached."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import platformdirs

from tidewalk.core.fingerprint import fingerprint, owner_of

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
_CACHE_ROOT = Path(_CONFIG.CACHE_DIR or platformdirs.user_cache_dir("tidewalk"))


def _cache_folder(file: Path) -> str:
    """The folder for a file's compiled kernels, named after all that can change them.

    numba's own cache misses an edit to a callee or a constant in another file, and a change of
    bounds checking.
    """
    owner = owner_of(file)
    checking = "-checked" if _CONFIG.BOUNDSCHECK else ""
    return str(_CACHE_ROOT / f"{owner.stem}-{fingerprint(owner)[:16]}{checking}")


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
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function that allocates nothing and returns no array.

    That spares it reference counting, which otherwise costs two atomic operations for each array
    in each tuple on each call.
    """
    options.setdefault("_nrt", False)
    compiler: Any = functools.partial(_compile, **options)
    return compiler(function) if function else compiler


@overload
def allocating_kernel(function: Function, /) -> Function: ...
@overload
def allocating_kernel(**options: Any) -> Callable[[Function], Function]: ...
def allocating_kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function that creates arrays."""
    compiler = kernel(_nrt=True, **options)
    return compiler(function) if function else compiler
