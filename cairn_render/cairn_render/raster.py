"""The CPU rasteriser: opaque disks under a depth test, with no sorting."""

import math

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.jit import kernel

# A screen-space Gaussian of sigma sqrt(2) / 2, cut at half its height: no surfel falls between pixels.
MIN_RADIUS_PX = math.sqrt(math.log(2))
NEAR_M = 0.05
BACKGROUND = (24, 26, 31)


class Canvas:
    """Images that any number of surfel arrays are drawn into."""

    def __init__(self, view: Pinhole):
        self.view = view
        self.index = np.full((view.height, view.width), -1, np.int32)  # counts through all arrays drawn
        self._depth_m = np.full((view.height, view.width), np.inf, np.float32)
        self._drawn: list[tuple[np.ndarray, Pose]] = []
        self._count = 0

    def draw(self, surfels: np.ndarray, camera_from_surfels: Pose, which: np.ndarray | None = None) -> None:
        """Draw the surfels, or those that the mask `which` marks. Both faces of a disk show."""
        surfels = np.ascontiguousarray(surfels).view()
        surfels.flags.writeable = False  # so that one compiled kernel serves stored and live surfels
        which = np.ones(len(surfels), bool) if which is None else which
        pose = np.array(camera_from_surfels, np.float64, order="C")
        _splat(surfels, which, pose, lens_of(self.view), self._count, self._depth_m, self.index)
        self._drawn.append((surfels, pose))
        self._count += len(surfels)

    def depth_m(self) -> np.ndarray:
        """Along z; 0 where empty."""
        return np.where(self.index < 0, np.float32(0), self._depth_m)

    def colour(self) -> np.ndarray:
        return self._image([surfels["rgb"] for surfels, _ in self._drawn], np.array([BACKGROUND], np.uint8))

    def normal(self) -> np.ndarray:
        """In the camera's frame; 0 where empty."""
        turned = [surfels["normal"] @ pose[:3, :3].T.astype(np.float32) for surfels, pose in self._drawn]
        return self._image(turned, np.zeros((1, 3), np.float32))

    def sigma_m(self) -> np.ndarray:
        return self._image([surfels["sigma_m"] for surfels, _ in self._drawn], np.zeros(1, np.float32))

    def _image(self, values: list[np.ndarray], empty: np.ndarray) -> np.ndarray:
        return np.concatenate([*values, empty]).take(self.index, axis=0)


def lens_of(view: Pinhole) -> tuple[float, float, float, float]:
    """A view as kernels take it."""
    return float(view.fx), float(view.fy), float(view.cx), float(view.cy)


@kernel
def turned(pose: np.ndarray, v: np.ndarray) -> tuple[float, float, float]:
    """The pose's rotation applied to one vector."""
    return (
        pose[0, 0] * v[0] + pose[0, 1] * v[1] + pose[0, 2] * v[2],
        pose[1, 0] * v[0] + pose[1, 1] * v[1] + pose[1, 2] * v[2],
        pose[2, 0] * v[0] + pose[2, 1] * v[1] + pose[2, 2] * v[2],
    )


@kernel
def _splat(
    surfels: np.ndarray,
    which: np.ndarray,
    pose: np.ndarray,
    lens: tuple[float, float, float, float],
    first: int,
    depth_m: np.ndarray,
    index: np.ndarray,
) -> None:
    height, width = index.shape
    fx, fy, cx, cy = lens
    per_fx, per_fy = 1 / fx, 1 / fy
    for i in range(len(surfels)):
        if not which[i]:
            continue
        (x, y, z), radius = turned(pose, surfels[i].position_m), surfels[i].radius_m
        x, y, z = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
        if not z - radius > NEAR_M:
            continue
        ray_x, ray_y, size = x / z, y / z, radius / (z - radius)
        u, v = fx * ray_x + cx, fy * ray_y + cy
        reach_u = max(fx * size * math.sqrt(1 + ray_x * ray_x), MIN_RADIUS_PX)
        reach_v = max(fy * size * math.sqrt(1 + ray_y * ray_y), MIN_RADIUS_PX)
        on_screen = -reach_u < u < width + reach_u and -reach_v < v < height + reach_v
        if not on_screen or fx * radius > width * z:  # wider than twice the screen
            continue
        nx, ny, nz = turned(pose, surfels[i].normal)
        plane = nx * x + ny * y + nz * z
        left, right = max(math.ceil(u - reach_u), 0), min(math.floor(u + reach_u) + 1, width)
        for row in range(max(math.ceil(v - reach_v), 0), min(math.floor(v + reach_v) + 1, height)):
            down = (row - cy) * per_fy
            for column in range(left, right):
                across = (column - cx) * per_fx
                hit = plane / (nx * across + ny * down + nz)
                on_disk = (hit * across - x) ** 2 + (hit * down - y) ** 2 + (hit - z) ** 2 <= radius * radius
                on_dot = (column - u) ** 2 + (row - v) ** 2 <= MIN_RADIUS_PX**2
                # Selects, not branches: which pixels a tiny disk wins cannot be predicted.
                depth = np.float32(hit if on_disk else z if on_dot else np.inf)
                at = np.uint64(row), np.uint64(column)
                index[at] = first + i if depth < depth_m[at] else index[at]
                depth_m[at] = min(depth, depth_m[at])
