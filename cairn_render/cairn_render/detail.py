"""Levels of detail: surfels in blocks, each ordered so that its first few stand for all of it from afar.

Space is cut into cubes of 1 mm, 2 mm, 4 mm and so on. A surfel is left out once it shares a cube that looks
small with a surfel that is drawn. Nothing is averaged or enlarged, so the rest draw as they would have.
"""

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import bounds, select
from cairn_render.raster import SPECK_RADIUS_PX

BLOCK = 1024  # surfels

PLAIN_PX = 0.8  # how large a cube may look: under a speck's radius, the dots that remain still overlap
_PLAIN_LEVELS = 6  # the range of colour within a cube that counts as plain

SMALLEST_M = 0.001
SIZES = 22  # of cube; three times 21 bits fit a code, and reach to 2 km

BLOCK_INFO = np.dtype(
    [
        ("centre_m", "<f4", 3),
        ("reach_m", "<f4"),  # of a sphere that holds its disks
        ("area_m2", "<f4"),  # of its disks together
        ("facing", "<f4", 3),  # the mean of its normals
        ("vivid", "?"),
        ("needed", "<i2", SIZES),  # how many of its surfels to draw, by the size of cube that looks small
    ]
)


def arrange(surfels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, BLOCK) surfels, each block padded with copies of one of them, and (N,) BLOCK_INFO."""
    surfels = select(surfels, np.isfinite(surfels["position_m"].sum(axis=1) + surfels["radius_m"]))
    for axis, (low_m, high_m) in enumerate(bounds(surfels).T.tolist() if len(surfels) else []):
        if high_m - low_m >= SMALLEST_M * 2 ** (SIZES - 1):  # wider than the largest cube
            below = surfels["position_m"][:, axis] < np.array([(low_m + high_m) / 2])
            blocks, infos = zip(*(arrange(select(surfels, half)) for half in (below, ~below)), strict=True)
            return np.concatenate(blocks), np.concatenate(infos)
    codes = _morton_codes(surfels)
    along = np.argsort(codes)
    surfels = select(surfels, along)
    sizes, vivid = _cubes(surfels, codes[along])
    groups = [np.flatnonzero(vivid == kind) for kind in (False, True)]
    members = np.concatenate([np.pad(g, (0, -len(g) % BLOCK), constant_values=-1) for g in groups])
    members = members.reshape(-1, BLOCK)
    largest_first = np.argsort(-np.append(sizes, np.int8(0))[members], axis=1, kind="stable")
    members = np.take_along_axis(members, largest_first, axis=1)
    info = np.zeros(len(members), BLOCK_INFO)
    info["vivid"] = vivid[members[:, 0]]
    _describe(surfels, sizes, members, info)
    return select(surfels, members), info


def z_order(surfels: np.ndarray) -> np.ndarray:
    """The order of rows that keeps neighbours together."""
    return np.argsort(_morton_codes(surfels), kind="stable")


@kernel
def _morton_codes(surfels: np.ndarray) -> np.ndarray:
    """Sorted by these, the surfels of every cube are side by side."""
    codes = np.zeros(len(surfels), np.int64)
    for axis in range(3):
        lowest_m = np.inf
        for i in range(len(surfels)):
            lowest_m = min(lowest_m, surfels[i].position_m[axis])
        for i in range(len(surfels)):
            bits = int(min((surfels[i].position_m[axis] - lowest_m) / SMALLEST_M, 2 ** (SIZES - 1) - 1))
            bits = (bits | bits << 32) & 0x001F00000000FFFF
            bits = (bits | bits << 16) & 0x001F0000FF0000FF
            bits = (bits | bits << 8) & 0x100F00F00F00F00F
            bits = (bits | bits << 4) & 0x10C30C30C30C30C3
            codes[i] |= ((bits | bits << 2) & 0x1249249249249249) << axis
    return codes


@kernel
def _cubes(surfels: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted surfel, the smallest cube in which it is not the first, and whether that is vivid."""
    sizes, vivid = np.full(len(surfels), SIZES, np.int8), np.zeros(len(surfels), np.bool_)
    for i in range(1, len(surfels)):
        size = 1
        while size < SIZES - 1 and (codes[i] ^ codes[i - 1]) >> 3 * size:
            size += 1
        vivid[i] = _differs(surfels, codes, i, size, -1) or _differs(surfels, codes, i, size, 1)
        # Only specks are ever left out.
        while size < SIZES and SMALLEST_M * (1 << size) < surfels[i].radius_m * PLAIN_PX / SPECK_RADIUS_PX:
            size += 1
        sizes[i] = size
    return sizes, vivid


@kernel
def _differs(surfels: np.ndarray, codes: np.ndarray, i: int, size: int, step: int) -> bool:
    """Whether any surfel on one side of the i-th, within its cube, has another colour."""
    other = i + step
    while 0 <= other < len(surfels) and not (codes[i] ^ codes[other]) >> 3 * size:
        for channel in range(3):
            if abs(np.int16(surfels[other].rgb[channel]) - np.int16(surfels[i].rgb[channel])) > _PLAIN_LEVELS:
                return True
        other += step
    return False


@kernel
def _describe(surfels: np.ndarray, sizes: np.ndarray, members: np.ndarray, info: np.ndarray) -> None:
    for block in range(len(info)):
        own, count = info[block], 0
        while count < BLOCK and members[block, count] >= 0:
            count += 1
        for i in members[block, :count]:
            for axis in range(3):
                own.centre_m[axis] += surfels[i].position_m[axis] / count
                own.facing[axis] += surfels[i].normal[axis] / count
            own.area_m2 += np.pi * surfels[i].radius_m ** 2
            own.needed[sizes[i] - 1] += 1
        for size in range(SIZES - 2, -1, -1):
            own.needed[size] += own.needed[size + 1]
        for i in members[block, :count]:
            squared_m2 = 0.0
            for axis in range(3):
                squared_m2 += (surfels[i].position_m[axis] - own.centre_m[axis]) ** 2
            own.reach_m = max(own.reach_m, np.sqrt(squared_m2) + surfels[i].radius_m)
