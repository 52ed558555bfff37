"""How every numba kernel is compiled: cached on disk, free of the GIL, and with IEEE division.

numba's cache watches only the kernel's own file. After editing a kernel that another file's kernels call,
delete that package's `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Lets LLVM vectorise sums, while NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    # Inlined, each kernel runs its own copy of what it calls. Otherwise a first run links to other copies
    # than a cached run does, their sums are ordered differently, and the two maps differ.
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER, forceinline=True)
    return cast(Function, compiler(function))
