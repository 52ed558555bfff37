"""Finding one keyframe's anchors again in another, near where a guess of the two poses expects them."""

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose, transform_points
from cairn_tracking import flow, patches
from cairn_tracking.tracks import shrink_factor


def find_again(
    camera: Camera,
    before: flow.Pyramid,
    after: flow.Pyramid,
    pixels: np.ndarray,
    inverse_depth: np.ndarray,
    after_from_before: Pose,
) -> np.ndarray:
    """By flow from their expected pixels, then by affine patches; NaN for those that were not found.

    Pixels are the photos', though the pyramids are of shrunk images. The search reaches about 30 px.
    """
    factor = shrink_factor(camera)

    def expected(pixels: np.ndarray) -> np.ndarray:
        rays = np.column_stack([camera.unproject(pixels * factor), np.ones(len(pixels))])
        points = transform_points(after_from_before, rays / inverse_depth[:, None])
        return np.where(points[:, 2:] > 0, camera.project(points) / factor, -1.0)

    pixels = pixels.astype(float) / factor
    whole, guesses = np.rint(pixels), expected(pixels)
    shapes = np.stack([expected(pixels + step) - guesses for step in np.eye(2)], axis=2)
    centres = flow.follow(before, after, pixels, guesses)
    usable = np.isfinite(centres[:, 0]) & patches.fit_inside(before[0], whole)
    warps = np.concatenate([shapes, centres[:, :, None]], axis=2)[usable]
    prepared = patches.prepare(patches.cut(before[0], whole[usable]))
    good = patches.settle(after[0], *prepared, np.arange(len(warps)), warps) > 0

    found, in_patch = np.full_like(pixels, np.nan), np.column_stack([pixels - whole, np.ones(len(pixels))])
    found[np.flatnonzero(usable)[good]] = factor * np.einsum("nij,nj->ni", warps, in_patch[usable])[good]
    return found
