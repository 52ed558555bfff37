"""What the kernels that walk through surfels have in common. A `pose` is camera_from_surfels."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_render.raster import NEAR_M, Lens, turned

Gate = tuple[float, float]  # in sigmas, and as a share of the range
Vector = tuple[float, float, float]

SAME_FACE = 0.8  # the cosine between normals; a lower bound melts a window's reveal into its wall
COARSE = 1.6  # a surfel this many times as wide as another gives way to it
DISPLACED = 0.1  # as a share of its range, the farthest that a pose's error puts a wall from itself

_FAR_SIDE = 0.2  # the cosine between ray and normal beyond which a surfel shows its back
_BEST_GAIN = 0.33  # frames share photos and poses, so no number of them beats one by more than this
_CROWDED = 0.8  # in radii; of two surfels closer than this, the later is not needed


@kernel
def dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def apart_squared(a: Any, b: Any) -> float:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2


@kernel
def scaled(v: Any, factor: float) -> Vector:
    return factor * v[0], factor * v[1], factor * v[2]


@kernel
def shifted(point: Vector, way: Vector, factor: float) -> Vector:
    return point[0] + factor * way[0], point[1] + factor * way[1], point[2] + factor * way[2]


@kernel
def placed(surfel: Any, pose: np.ndarray) -> Vector:
    x, y, z = turned(pose, surfel.position_m)
    return x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]


@kernel
def projected(point: Vector, lens: Lens) -> tuple[float, float]:
    per_m = 1 / point[2]
    return lens[0] * point[0] * per_m + lens[2], lens[1] * point[1] * per_m + lens[3]


@kernel
def pixel_of(point: Vector, lens: Lens, shape: tuple[int, ...]) -> tuple[bool, Any, Any]:
    """Whether it is in the image, then its row and column."""
    u, v = projected(point, lens)
    if point[2] > NEAR_M and -0.5 <= u < shape[1] - 0.5 and -0.5 <= v < shape[0] - 0.5:
        return True, np.uint32(v + 0.5), np.uint32(u + 0.5)  # unsigned, which spares a test at each index
    return False, np.uint32(0), np.uint32(0)


@kernel
def faces(surfel: Any, point: Vector, pose: np.ndarray) -> bool:
    """Whether the surfel at that point does not belong to the far side of something."""
    return dot(point, turned(pose, surfel.normal)) < _FAR_SIDE * math.sqrt(dot(point, point))


@kernel
def gate_of(gate: Gate, one: Any, other: Any, range_m: float) -> float:
    """How many metres apart two surfels at that range may lie, and still be the same."""
    return gate[0] * math.sqrt(one.sigma_m**2 + other.sigma_m**2) + gate[1] * range_m


@kernel
def stretch_to(other: Any, point: Vector) -> float:
    """How much longer the ray to the point must be, as a share of itself, to meet the other's plane."""
    return dot(other.normal, other.position_m) / dot(other.normal, point) - 1


@kernel
def height_m(point: Vector, other: Any) -> float:
    """Above the other's plane."""
    return dot(other.normal, point) - dot(other.normal, other.position_m)


@kernel
def crossing(eye: Vector, point: Vector, other: Any) -> Vector:
    """Where the line of sight to the point meets the other's plane."""
    sight = point[0] - eye[0], point[1] - eye[1], point[2] - eye[2]
    return shifted(point, sight, -height_m(point, other) / dot(other.normal, sight))


@kernel
def claim(claimed: np.ndarray, point: Vector, radius_m: float) -> bool:
    """Take a pixel for the surfel at that point, unless another has taken it for the same place."""
    if apart_squared(claimed, point) < (_CROWDED * radius_m) ** 2:
        return False
    claimed[0], claimed[1], claimed[2] = point
    return True


@kernel
def absorb(surfel: Any, sample: Any, pose: np.ndarray, step: Vector) -> None:
    """Average by inverse variance. `step` leads from surfel to sample, in the camera's frame."""
    ours, theirs = surfel.sigma_m**2, sample.sigma_m**2
    share, n, m = ours / (ours + theirs), surfel.normal, sample.normal
    for k in range(3):
        axis = pose[0, k], pose[1, k], pose[2, k]
        surfel.position_m[k] += share * dot(axis, step)
        n[k] += share * (dot(axis, m) - n[k])
        surfel.rgb[k] = surfel.rgb[k] + share * (np.float32(sample.rgb[k]) - surfel.rgb[k]) + 0.5
    unit = 1 / math.sqrt(dot(n, n))
    for k in range(3):
        n[k] *= unit
    surfel.sigma_m = math.sqrt(min(ours, max(share, _BEST_GAIN**2) * theirs))
    surfel.views = min(surfel.views + 1, 65535)
