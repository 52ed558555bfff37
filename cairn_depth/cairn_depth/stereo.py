"""One photo against its neighbours: a depth and a sigma for each pixel that can be vouched for."""

import cv2
import numpy as np

from cairn_depth import gates
from cairn_depth.parallax import Neighbour, plane_image
from cairn_depth.photo import DEPTH_LEVEL, Photo
from cairn_depth.refinement import Refined, refine
from cairn_depth.returns import bridge_returns
from cairn_depth.search import search

_MAX_SIGMA = 0.03  # as a share of the depth

# The terms of sigma, in labels. They are set so that two in three true errors lie within it.
_NOISE_GAIN = 0.06
_FLOOR = 0.035
_PER_RELIEF = 0.33
_MAX_RELIEF = 3.0
_PER_SLIP_PX = 0.5
_RETURN_SIGMA = 0.4


def measure(
    photo: Photo, neighbours: list[Neighbour], typical_m: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Depth and sigma in metres at DEPTH_LEVEL, 0 where unknown; None if nothing matches."""
    estimate = search(photo, neighbours, typical_m)
    if estimate is None:
        return None
    refined = refine(photo, neighbours, estimate)
    step, view = np.float32(estimate.step), photo.views[DEPTH_LEVEL]
    wall = plane_image(estimate.plane, view)
    inverse_depth = wall + refined.labels * step
    sigma = step * _sigma_labels(refined)
    keep = gates.confirmed(refined) & (sigma < _MAX_SIGMA * inverse_depth)
    keep &= ~gates.blank(refined, photo.rgb) & ~gates.flying(inverse_depth, view.fx)
    keep &= ~gates.speckles(refined.labels, keep)
    keep &= ~gates.behind_panes(inverse_depth, keep, wall)
    returns = bridge_returns(refined, keep, estimate, photo.grey[DEPTH_LEVEL], view)
    bridged = np.isfinite(returns)
    inverse_depth[bridged], sigma[bridged] = (wall + returns * step)[bridged], _RETURN_SIGMA * step
    keep |= bridged
    depth_m = np.divide(1, inverse_depth, out=np.zeros_like(inverse_depth), where=keep)
    return depth_m, sigma * depth_m * depth_m


def _sigma_labels(refined: Refined) -> np.ndarray:
    """Noise against texture, the poses' error, and a share of any step nearby, whose side is in doubt."""
    noise = _NOISE_GAIN / (cv2.blur(refined.information, (3, 3)) + 1e-3)
    relief = cv2.morphologyEx(refined.labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    poses = _FLOOR**2 + (_PER_SLIP_PX * refined.slip_px) ** 2
    return np.sqrt(noise + poses + (_PER_RELIEF * np.minimum(relief, _MAX_RELIEF)) ** 2)
