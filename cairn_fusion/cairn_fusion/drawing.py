"""A layer as a keyframe's camera sees it."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.jit import kernel
from cairn_core.records import KeyframePoses
from cairn_core.surfels import fit_to_show, select
from cairn_fusion.kernels import faces, placed
from cairn_fusion.layer import Layer
from cairn_render.raster import Canvas, Lens, lens_of

_MARGIN_PX = 2.0  # the smallest dot reaches less far


def draw(layer: Layer, keyframe: int, view: Pinhole, poses: KeyframePoses) -> Canvas:
    """The surfels that are fit to show. Of a building most face away, so those are left out first."""
    canvas = Canvas(view)
    for patch, pose in layer.in_view(keyframe, view, poses):
        surfels = layer.surfels[patch]
        if len(rows := _in_sight(surfels, pose, lens_of(view), view.width, view.height)):
            surfels = select(surfels, rows)
            canvas.draw(surfels, pose, fit_to_show(surfels))
    return canvas


@kernel
def _in_sight(surfels: np.ndarray, pose: np.ndarray, lens: Lens, width: int, height: int) -> np.ndarray:
    """The rows of those that face the camera, and may reach into its picture."""
    fx, fy, cx, cy = lens
    across, down = (max(cx, width - cx) + _MARGIN_PX) / fx, (max(cy, height - cy) + _MARGIN_PX) / fy
    rows, count = np.empty(len(surfels), np.int64), 0
    for i in range(len(surfels)):
        surfel = surfels[i]
        x, y, z = point = placed(surfel, pose)
        reach_m = surfel.radius_m
        inside = (abs(x) - reach_m < across * (z + reach_m)) & (abs(y) - reach_m < down * (z + reach_m))
        if inside and faces(surfel, point, pose):
            rows[count] = i
            count += 1
    return rows[:count]
