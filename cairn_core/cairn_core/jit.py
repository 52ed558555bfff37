"""How every numba kernel is compiled: cached on disk, free of the GIL, and with IEEE division."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets LLVM vectorise sums, while NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}

readied: list[str] = []  # a kernel's name, each time that it is compiled or loaded for new types


class _Cache(FunctionCache):
    """numba's own ends the process on a file that a power cut has truncated, and on a full disk."""

    def load_overload(self, *arguments: Any) -> Any:
        readied.append(self._py_func.__name__)
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling rubbish can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):  # it reads the index too
            super().save_overload(*arguments)

    def _index_key(self, *arguments: Any) -> tuple:
        return *super()._index_key(*arguments), _ingredients(self._py_func)


@cache
def _ingredients(function: Callable[..., Any]) -> bytes:
    """A hash of the kernels and constants that are compiled into a kernel.

    numba watches only the kernel's own file, so after an upgrade it would run the others' old code.
    """
    digest = hashlib.sha256(Path(function.__code__.co_filename).read_bytes())
    for value in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(value, Dispatcher):
            digest.update(_ingredients(value.py_func))
        elif isinstance(value, int | float | tuple | np.number | np.ndarray):
            digest.update(pickle.dumps(value))
    return digest.digest()


def kernel(function: Function) -> Function:
    return _compiled(function, counts_references=True)


def lean_kernel(function: Function) -> Function:
    """One that makes no array and calls none that returns one, so it need not count references.

    numba does that, with a lock, for each array that is passed or sliced: in an inner loop, that shows.
    """
    return _compiled(function, counts_references=False)


def _compiled(function: Function, counts_references: bool) -> Function:
    # Inlined, each kernel runs its own copy of what it calls. Otherwise a first run links to other copies
    # than a cached run does, their sums are ordered differently, and the two maps differ.
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": _REORDER, "forceinline": True}
    dispatcher: Any = numba.njit(**options | {"_nrt": counts_references})(function)
    dispatcher._cache = _Cache(function)  # what cache=True does
    return cast(Function, dispatcher)
