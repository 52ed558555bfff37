"""How every numba kernel is compiled: cached on disk, free of the GIL, and with IEEE division.

numba's cache watches only the kernel's own file. After editing a kernel that another file's kernels call,
delete that package's `__pycache__`.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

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


def kernel(function: Function) -> Function:
    # Inlined, each kernel runs its own copy of what it calls. Otherwise a first run links to other copies
    # than a cached run does, their sums are ordered differently, and the two maps differ.
    compiler = numba.njit(nogil=True, error_model="numpy", fastmath=_REORDER, forceinline=True)
    dispatcher: Any = compiler(function)
    dispatcher._cache = _Cache(function)  # what cache=True does
    return cast(Function, dispatcher)
