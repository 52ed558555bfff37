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
    compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)(function)
    return cast(Function, compiled)
