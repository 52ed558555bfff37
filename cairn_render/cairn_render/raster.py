"""The CPU rasteriser: opaque disks under a depth test, with no sorting. The shaders follow the same rules."""

import math

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.jit import kernel

# A screen-space Gaussian of sigma sqrt(2) / 2, cut at half its height: no surfel falls between pixels.
MIN_RADIUS_PX = math.sqrt(math.log(2))
SPECK_RADIUS_PX = 0.5  # a disk no larger is drawn as that dot alone, at the depth of its centre
NEAR_M = 0.05
BACKGROUND = (24, 26, 31)

_TILE = 4  # a disk is cut into squares of this many pixels, and a batch of squares is drawn side by side
_BATCH = 208  # no power of two, or the rows of a batch would compete for the same lines of cache
_EMPTY = np.uint64(0x7F7FFFFF_FFFFFFFF)  # the farthest depth short of a miss's, and index -1
_DOT_PX2 = np.float32(MIN_RADIUS_PX**2)
_ZERO, _ONE, _FAR, _NAN = np.array([0, 1, np.inf, np.nan], np.float32)
# By the bits of the pixels that a speck reaches, all ones for each that it does not.
_MISSED = ((np.arange(16)[:, None] >> np.arange(4) & 1) - 1).view(np.uint64)

Lens = tuple[float, float, float, float]

# A run of surfels, and their pose. The shaders read the same bytes.
PIECE = np.dtype(
    {
        "names": ["camera_from_surfels", "first", "count"],
        "formats": [("<f4", (3, 4)), "<i4", "<i4"],
        "itemsize": 64,
    }
)


class Hits:
    """Each pixel's depth above its surfel's index, in one number: the depth test is a minimum."""

    def __init__(self, view: Pinhole):
        self._lens = lens_of(view)
        self._padded = np.full((view.height + _TILE, view.width + _TILE), _EMPTY)  # so no tile is clipped

    def draw(
        self, surfels: np.ndarray, pieces: np.ndarray, which: np.ndarray | None = None, first_index: int = 0
    ) -> None:
        surfels = np.ascontiguousarray(surfels).view()
        surfels.flags.writeable = False  # so that one compiled kernel serves stored and live surfels
        which = np.empty(0, bool) if which is None else which
        _splat(surfels, which, pieces, self._lens, first_index, self._padded)

    def index(self) -> np.ndarray:
        return self._padded.view(np.int32)[1 : 1 - _TILE, 2 : 2 - 2 * _TILE : 2].copy()

    def depth_m(self) -> np.ndarray:
        """Vast where empty."""
        return self._padded.view(np.float32)[1 : 1 - _TILE, 3 : 3 - 2 * _TILE : 2].copy()


class Canvas:
    """Images that any number of surfel arrays are drawn into, whole."""

    def __init__(self, view: Pinhole):
        self.view = view
        self._hits = Hits(view)
        self._index: np.ndarray | None = None
        self._drawn: list[tuple[np.ndarray, Pose]] = []
        self._count = 0

    def draw(self, surfels: np.ndarray, camera_from_surfels: Pose, which: np.ndarray | None = None) -> None:
        """Draw the surfels, or those that the mask `which` marks. Both faces of a disk show."""
        piece = np.array([(camera_from_surfels[:3], 0, len(surfels))], PIECE)
        self._hits.draw(surfels, piece, which, self._count)
        self._drawn.append((surfels, piece["camera_from_surfels"][0]))
        self._count, self._index = self._count + len(surfels), None

    @property
    def index(self) -> np.ndarray:
        """Counts through all arrays drawn; -1 where empty."""
        if self._index is None:
            self._index = self._hits.index()
        return self._index

    def depth_m(self) -> np.ndarray:
        """Along z; 0 where empty."""
        return np.where(self.index < 0, np.float32(0), self._hits.depth_m())

    def colour(self) -> np.ndarray:
        return self._image([surfels["rgb"] for surfels, _ in self._drawn], np.array([BACKGROUND], np.uint8))

    def normal(self) -> np.ndarray:
        """In the camera's frame; 0 where empty."""
        turned = [surfels["normal"] @ pose[:, :3].T for surfels, pose in self._drawn]
        return self._image(turned, np.zeros((1, 3), np.float32))

    def sigma_m(self) -> np.ndarray:
        return self._image([surfels["sigma_m"] for surfels, _ in self._drawn], np.zeros(1, np.float32))

    def _image(self, values: list[np.ndarray], empty: np.ndarray) -> np.ndarray:
        return np.concatenate([*values, empty]).take(self.index, axis=0)


def lens_of(view: Pinhole) -> Lens:
    """A view as kernels take it."""
    return float(view.fx), float(view.fy), float(view.cx), float(view.cy)


@kernel
def turned(pose: np.ndarray, v: np.ndarray | tuple) -> tuple[float, float, float]:
    """The pose's rotation applied to one vector."""
    return (
        pose[0, 0] * v[0] + pose[0, 1] * v[1] + pose[0, 2] * v[2],
        pose[1, 0] * v[0] + pose[1, 1] * v[1] + pose[1, 2] * v[2],
        pose[2, 0] * v[0] + pose[2, 1] * v[1] + pose[2, 2] * v[2],
    )


@kernel
def _splat(
    surfels: np.ndarray, which: np.ndarray, pieces: np.ndarray, lens: Lens, first_index: int, hits: np.ndarray
) -> None:
    """Arithmetic is done for a whole batch at a time, in loops with no branch, which run on vectors."""
    seen, specks = np.empty((4, _BATCH), np.float32), np.empty((2, _BATCH), np.uint32)
    spans, tiles = np.empty((4, _BATCH), np.int32), np.empty((7, _BATCH), np.float32)
    places, copies = np.empty((2, _BATCH), np.uint32), np.empty(_BATCH, surfels.dtype)
    size = hits.shape[1] - _TILE, hits.shape[0] - _TILE
    narrow = np.float32(lens[0]), np.float32(lens[1]), np.float32(lens[2]), np.float32(lens[3])
    count = 0
    for piece in pieces:
        pose, end = piece.camera_from_surfels, piece.first + piece.count
        for start in range(piece.first, end, _BATCH):
            batch = copies[: min(_BATCH, end - start)]
            for i in range(len(batch)):  # read whole and in order, memory is three times as fast
                batch[i] = surfels[start + i]
            _project(batch, which[start:], pose, narrow, seen)
            wide = _place_specks(seen, len(batch), narrow[0], size, specks)
            if wide < len(batch):
                _draw_specks(seen, specks, len(batch), first_index + start, hits)
            if not wide:
                continue
            _bound_disks(seen, len(batch), narrow, size, spans)
            for i in range(len(batch)):
                left, right, top, bottom = spans[0, i], spans[1, i], spans[2, i], spans[3, i]
                if left >= right:
                    continue
                disk = seen[0, i], seen[1, i], seen[2, i], seen[3, i], *turned(pose, batch[i].normal)
                for row in range(top, bottom, _TILE):
                    for column in range(left, right, _TILE):
                        for field, value in enumerate(disk):
                            tiles[field, count] = value
                        places[0, count], places[1, count] = row << 16 | column, first_index + start + i
                        count += 1
                        if count == _BATCH:
                            _draw_tiles(tiles, places, count, narrow, hits)
                            count = 0
    _draw_tiles(tiles, places, count, narrow, hits)


@kernel
def _project(surfels: np.ndarray, which: np.ndarray, pose: np.ndarray, lens: tuple, seen: np.ndarray) -> None:
    """Column, row, depth and radius. The radius is NaN for a surfel that is too near, or is not wanted."""
    fx, fy, cx, cy = lens
    for i in range(len(surfels)):
        for axis in range(3):
            seen[axis, i] = surfels[i].position_m[axis]
        seen[3, i] = surfels[i].radius_m
    for i in range(min(len(surfels), len(which))):
        seen[3, i] = seen[3, i] if which[i] else _NAN
    for i in range(len(surfels)):
        x, y, z = turned(pose, (seen[0, i], seen[1, i], seen[2, i]))
        z += pose[2, 3]
        seen[0, i], seen[1, i], seen[2, i] = fx * (x + pose[0, 3]) / z + cx, fy * (y + pose[1, 3]) / z + cy, z
        seen[3, i] = seen[3, i] if z - seen[3, i] > np.float32(NEAR_M) else _NAN


@kernel
def _place_specks(seen: np.ndarray, count: int, fx: np.float32, size: tuple, specks: np.ndarray) -> int:
    """The first of the four pixels round each, and a bit for each that it reaches. Counts the wider ones."""
    width, height, wide = np.float32(size[0]), np.float32(size[1]), 0
    for i in range(count):
        u, v, spare_px = seen[0, i], seen[1, i], np.float32(SPECK_RADIUS_PX) * seen[2, i] - fx * seen[3, i]
        shows = (spare_px >= 0) & (u > -_ONE) & (u < width) & (v > -_ONE) & (v < height)
        left, top = np.floor(u if shows else -_ONE), np.floor(v if shows else -_ONE)
        reached = 0
        for corner in range(4):
            off_u, off_v = left + np.float32(corner & 1) - u, top + np.float32(corner >> 1) - v
            reached |= (shows & (off_u * off_u + off_v * off_v <= _DOT_PX2)) << corner
        specks[0, i], specks[1, i] = (np.int32(top) + 1) * (size[0] + _TILE) + np.int32(left) + 1, reached
        wide += spare_px < 0
    return wide


@kernel
def _draw_specks(seen: np.ndarray, specks: np.ndarray, count: int, first: int, hits: np.ndarray) -> None:
    flat, bits = hits.reshape(-1), seen.view(np.uint32)
    for i in range(count):
        hit = np.uint64(bits[2, i]) << np.uint64(32) | np.uint64(first + i)
        for corner in range(4):
            at = np.uint64(specks[0, i]) + np.uint64((corner & 1) + (corner >> 1) * hits.shape[1])
            flat[at] = min(flat[at], hit | _MISSED[specks[1, i], corner])


@kernel
def _bound_disks(seen: np.ndarray, count: int, lens: tuple, size: tuple, spans: np.ndarray) -> None:
    """The first and past-the-last column, then row, that each may reach; none for what is no disk."""
    for axis in range(2):
        focal_px, centre_px, side = lens[axis], lens[2 + axis], np.float32(size[axis])
        for i in range(count):
            at, z, radius = seen[axis, i], seen[2, i], seen[3, i]
            ray = (at - centre_px) / focal_px
            reach = max(
                focal_px * radius / (z - radius) * np.sqrt(_ONE + ray * ray), np.float32(MIN_RADIUS_PX)
            )
            radius_px = lens[0] * radius  # times its depth; past the screen's width, it is dropped
            is_disk = (radius_px > np.float32(SPECK_RADIUS_PX) * z) & (radius_px <= np.float32(size[0]) * z)
            shows = is_disk & (at > -reach) & (at < side + reach)
            spans[2 * axis, i] = np.ceil(max(at - reach, _ZERO) if shows else _ZERO)
            spans[2 * axis + 1, i] = np.floor(min(at + reach + _ONE, side) if shows else _ZERO)


@kernel
def _draw_tiles(tiles: np.ndarray, places: np.ndarray, count: int, lens: tuple, hits: np.ndarray) -> None:
    depths_m = np.empty((_TILE * _TILE, _BATCH), np.float32)
    per_fx, per_fy, cx, cy = _ONE / lens[0], _ONE / lens[1], lens[2], lens[3]
    for pixel in range(_TILE * _TILE):
        across, down = np.float32(pixel % _TILE), np.float32(pixel // _TILE)
        for i in range(count):
            u = np.float32(np.int32(places[0, i] & 0xFFFF)) + across
            v = np.float32(np.int32(places[0, i] >> 16)) + down
            # All is measured from the disk's centre, so float32 serves at any distance.
            off_u, off_v, z, radius = u - tiles[0, i], v - tiles[1, i], tiles[2, i], tiles[3, i]
            ray_x, ray_y, nx, ny = (u - cx) * per_fx, (v - cy) * per_fy, tiles[4, i], tiles[5, i]
            x, y = z * off_u * per_fx, z * off_v * per_fy
            deeper = -(nx * x + ny * y) / (nx * ray_x + ny * ray_y + tiles[6, i])
            x, y = x + deeper * ray_x, y + deeper * ray_y
            on_disk = x * x + y * y + deeper * deeper <= radius * radius
            on_dot = off_u * off_u + off_v * off_v <= _DOT_PX2
            depths_m[pixel, i] = z + deeper if on_disk else z if on_dot else _FAR
    flat, bits = hits.reshape(-1), depths_m.view(np.uint32)
    for i in range(count):
        first = ((places[0, i] >> 16) + 1) * hits.shape[1] + (places[0, i] & 0xFFFF) + 1
        index = np.uint64(places[1, i])
        for pixel in range(_TILE * _TILE):
            at = np.uint64(first + pixel // _TILE * hits.shape[1] + pixel % _TILE)
            flat[at] = min(flat[at], np.uint64(bits[pixel, i]) << np.uint64(32) | index)
