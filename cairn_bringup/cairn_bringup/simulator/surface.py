"""The outside of a pile of boxes, as rectangles: what is drawn, and what is true."""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from cairn_bringup.simulator.materials import Material
from cairn_core.jit import kernel


class Block(NamedTuple):
    box_cm: tuple[int, ...]  # the lowest x, y and z, then the highest
    material: Material


@dataclass(frozen=True)
class Surface:
    """Faces that do not overlap, with none hidden inside the building."""

    bounds_m: np.ndarray  # (N, 2, 3) lowest and highest corner, equal along the face's axis
    normals: np.ndarray  # (N, 3) outwards, along an axis
    materials: np.ndarray  # (N,) Material
    solids_m: np.ndarray  # (M, 2, 3) the boxes that they enclose

    @property
    def axes(self) -> np.ndarray:
        return np.abs(self.normals).argmax(axis=1)

    def distance_m(self, points_m: np.ndarray) -> np.ndarray:
        """From each of (N, 3) points to the nearest face."""
        return _distances(np.array(points_m.T, float, order="C"), self.bounds_m)

    def made_of(self, material: Material) -> "Surface":
        chosen = self.materials == material
        return Surface(self.bounds_m[chosen], self.normals[chosen], self.materials[chosen], self.solids_m)

    def beside(self, other: "Surface") -> "Surface":
        """Both, with this one's faces numbered as before."""
        return Surface(*map(np.concatenate, zip(astuple(self), astuple(other), strict=True)))

    def quads_m(self) -> np.ndarray:
        """(N, 4, 3) corners, anticlockwise from outside."""
        low, high = self.bounds_m[:, 0], self.bounds_m[:, 1]
        first = np.eye(3)[(self.axes + np.where(self.normals.sum(axis=1) > 0, 1, 2)) % 3] > 0
        return np.stack([low, np.where(first, high, low), high, np.where(first, low, high)], axis=1)


def build_surface(blocks: list[Block]) -> Surface:
    boxes = np.array([block.box_cm for block in blocks])
    solids = [
        Block(tuple(piece), block.material)
        for index, block in enumerate(blocks)
        if block.material != Material.AIR
        for piece in _subtract(list(block.box_cm), boxes[index + 1 :])
    ]
    boxes = np.array([solid.box_cm for solid in solids])
    faces = [(*face, solid.material) for solid in solids for face in _open_faces(solid.box_cm, boxes)]
    bounds_cm, normals, materials = map(np.array, zip(*faces, strict=True))
    return Surface(bounds_cm.reshape(-1, 2, 3) / 100, normals, materials, boxes.reshape(-1, 2, 3) / 100)


def _open_faces(box: tuple[int, ...], solids: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """A face is open where no solid fills the centimetre before it."""
    faces = []
    near = _overlapping(np.add(box, [-1, -1, -1, 1, 1, 1]).tolist(), solids)
    for side, plane in enumerate(box):
        axis, sign, skin = side % 3, 1 if side >= 3 else -1, list(box)
        skin[axis], skin[axis + 3] = sorted((plane, plane + sign))
        if skin[5] > 0:  # above ground
            for piece in _subtract(skin, near):
                piece[axis] = piece[axis + 3] = plane
                faces.append((piece, sign * np.eye(3)[axis]))
    return faces


def _overlapping(box: list[int], others: np.ndarray) -> np.ndarray:
    return others[((others[:, :3] < box[3:]) & (others[:, 3:] > box[:3])).all(axis=1)]


def _subtract(box: list[int], others: np.ndarray) -> list[list[int]]:
    """Boxes that fill what the others leave of this one."""
    others = _overlapping(box, others)
    if not len(others):
        return [box]
    hole, core, pieces = others[0].tolist(), list(box), []
    for low, high in ((1, 4), (0, 3), (2, 5)):
        if core[low] < hole[low]:
            pieces += _subtract([*core[:high], hole[low], *core[high + 1 :]], others[1:])
            core[low] = hole[low]
        if core[high] > hole[high]:
            pieces += _subtract([*core[:low], hole[high], *core[low + 1 :]], others[1:])
            core[high] = hole[high]
    return pieces


@kernel
def _distances(points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    nearest = np.full(points.shape[1], np.inf)
    for face in range(len(bounds)):
        x0, y0, z0 = bounds[face, 0]
        x1, y1, z1 = bounds[face, 1]
        for i in range(len(nearest)):
            x = points[0, i] - min(max(points[0, i], x0), x1)
            y = points[1, i] - min(max(points[1, i], y0), y1)
            z = points[2, i] - min(max(points[2, i], z0), z1)
            nearest[i] = min(nearest[i], x * x + y * y + z * z)
    return np.sqrt(nearest)
