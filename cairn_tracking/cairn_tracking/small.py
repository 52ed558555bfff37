"""Small matrices and rotations for kernels. Plain loops compile, and run, faster than BLAS at this size."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cairn_core.jit import kernel, lean_kernel


def _add_rows(_context: Any, target: Any, factors: Any, rows: Any) -> Any:
    """target += factors @ rows, for contiguous rows of six. numba vectorises no loop so short."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        six, whole = ir.VectorType(ir.DoubleType(), 6), ir.IntType(32)
        to, of = (context.make_array(signature.args[n])(context, builder, arguments[n]).data for n in (0, 2))
        total = builder.load(builder.bitcast(to, six.as_pointer()), align=8)
        for k in range(len(factors)):
            row = builder.load(builder.bitcast(builder.gep(of, [whole(6 * k)]), six.as_pointer()), align=8)
            factor = six(None)
            for lane in range(6):
                factor = builder.insert_element(factor, builder.extract_value(arguments[1], k), whole(lane))
            total = builder.fadd(total, builder.fmul(factor, row))
        builder.store(total, builder.bitcast(to, six.as_pointer()), align=8)

    return types.none(target, factors, rows), emit


add_rows: Any = intrinsic(_add_rows)


@kernel
def mul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if a[i, k] != 0.0:
                for j in range(b.shape[1]):
                    out[i, j] += a[i, k] * b[k, j]
    return out


@kernel
def transposed(a: np.ndarray) -> np.ndarray:
    out = np.empty((a.shape[1], a.shape[0]))
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[j, i] = a[i, j]
    return out


@kernel
def apply(a: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j] * vector[j]
    return out


@lean_kernel
def add_block(target: np.ndarray, row: int, column: int, block: np.ndarray, factor: float) -> None:
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            target[row + i, column + j] += factor * block[i, j]


@kernel
def identity(size: int) -> np.ndarray:
    out = np.zeros((size, size))
    for i in range(size):
        out[i, i] = 1.0
    return out


@kernel
def inverse(a: np.ndarray) -> np.ndarray:
    """Of one that is positive definite, so that Gauss-Jordan needs no pivoting."""
    out = a.copy()
    for k in range(len(out)):
        pivot, out[k, k] = out[k, k], 1.0
        for j in range(len(out)):
            out[k, j] /= pivot
        for i in range(len(out)):
            if i != k:
                factor, out[i, k] = out[i, k], 0.0
                for j in range(len(out)):
                    out[i, j] -= factor * out[k, j]
    return out


@kernel
def hat(v: np.ndarray) -> np.ndarray:
    """The matrix of the cross product with v."""
    out = np.zeros((3, 3))
    out[0, 1], out[0, 2], out[1, 2] = -v[2], v[1], -v[0]
    out[1, 0], out[2, 0], out[2, 1] = v[2], -v[1], v[0]
    return out


@kernel
def _quadratic(v: np.ndarray, first: float, second: float) -> np.ndarray:
    """I + first hat(v) + second hat(v)^2."""
    out, square = hat(v), v[0] ** 2 + v[1] ** 2 + v[2] ** 2
    for i in range(3):
        for j in range(3):
            out[i, j] = first * out[i, j] + second * v[i] * v[j]
        out[i, i] += 1.0 - second * square
    return out


@lean_kernel
def _angle(v: np.ndarray) -> float:
    """Floored where the series below have reached their limits."""
    return max(math.sqrt(v[0] ** 2 + v[1] ** 2 + v[2] ** 2), 1e-4)


@kernel
def exp(turn_rad: np.ndarray) -> np.ndarray:
    angle = _angle(turn_rad)
    return _quadratic(turn_rad, math.sin(angle) / angle, (1.0 - math.cos(angle)) / angle**2)


@kernel
def right_jacobian(turn_rad: np.ndarray) -> np.ndarray:
    angle = _angle(turn_rad)
    return _quadratic(turn_rad, (math.cos(angle) - 1.0) / angle**2, (angle - math.sin(angle)) / angle**3)


@kernel
def inverse_right_jacobian(turn_rad: np.ndarray) -> np.ndarray:
    angle = _angle(turn_rad)
    return _quadratic(turn_rad, 0.5, 1.0 / angle**2 - 0.5 / (angle * math.tan(0.5 * angle)))


@kernel
def log(rotation: np.ndarray) -> np.ndarray:
    """For errors between estimates, which stay well short of half a turn."""
    out = np.empty(3)
    for i in range(3):
        out[i] = 0.5 * (rotation[(i + 2) % 3, (i + 1) % 3] - rotation[(i + 1) % 3, (i + 2) % 3])
    sine = math.sqrt(out[0] ** 2 + out[1] ** 2 + out[2] ** 2)
    cosine = 0.5 * (rotation[0, 0] + rotation[1, 1] + rotation[2, 2] - 1.0)
    for i in range(3):
        out[i] *= math.atan2(sine, cosine) / max(sine, 1e-12)
    return out
