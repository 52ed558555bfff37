"""A survey's depth under better poses and a better lens, without matching the photos again.

The matches that the depth stands for are triangulated anew at a grid of cells. What that changes is smooth,
so a low polynomial carries it to the others.
"""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.records import Keyframe
from cairn_depth.survey import Survey

_GRID = 12  # cells between samples
_MIN_SAMPLES = 40
_MAX_DISCORD_PX = 0.35  # between the neighbours' verdicts on a depth; the match was a compromise of them
_MAX_SHIFT_PX = 0.5  # RMS, of the photo's own pixels: its edges would lie beside their depth
_RIDGE = 1e-4


def revised(survey: Survey, keyframe: Keyframe, from_reference: Pose, view: Pinhole) -> Survey | None:
    """`keyframe` has the new lens, and `view` is its depth frame's. None if it must be measured again."""
    rows, columns = (_GRID * axis + _GRID // 2 for axis in np.nonzero(_grid(survey.depth_m)))
    if len(rows) < _MIN_SAMPLES or survey.depth_m.shape != (view.height, view.width):
        return None
    flown, focal_px = survey.camera.pinhole.resized(view.width, view.height), 2 * view.fx

    def redrawn(points: np.ndarray) -> np.ndarray:
        return keyframe.camera.unproject(survey.camera.project(points))

    old_rays, inverse_depth = flown.rays(rows, columns), 1 / survey.depth_m[rows, columns].astype(float)
    rays = np.column_stack([redrawn(old_rays), old_rays[:, 2]])
    shift_px = focal_px * np.linalg.norm(rays - view.rays(rows, columns)) / np.sqrt(len(rays))
    slopes, gaps = np.zeros((2, len(from_reference), len(rays), 2))
    for i, (old, new) in enumerate(zip(survey.from_reference, from_reference, strict=True)):
        matched = old_rays @ old[:3, :3].T + np.outer(inverse_depth, old[:3, 3])
        seen = _in_view(matched, flown)
        now = (rays @ new[:3, :3].T + np.outer(inverse_depth, new[:3, 3]))[seen]
        gaps[i, seen] = redrawn(matched[seen]) - now[:, :2] / now[:, 2:]
        slopes[i, seen] = (new[:2, 3] - now[:, :2] / now[:, 2:] * new[2, 3]) / now[:, 2:]
    weights, pulls = np.square(slopes).sum(axis=2), (slopes * gaps).sum(axis=2)
    changes = pulls.sum(axis=0) / (weights.sum(axis=0) + 1e-12)

    def terms(rows: np.ndarray, columns: np.ndarray, inverse_depth: np.ndarray) -> list[np.ndarray]:
        x, y = (columns / view.width - 0.5).astype(np.float32), (rows / view.height - 0.5).astype(np.float32)
        return [np.ones_like(x), x, y, x * x, x * y, y * y, inverse_depth * survey.typical_m]

    basis = np.column_stack(terms(rows, columns, inverse_depth))
    weighted = basis.T * weights.sum(axis=0) / (weights.sum() + 1e-12)
    field = np.linalg.solve(weighted @ basis + _RIDGE * np.eye(len(basis.T)), weighted @ changes)
    left = (pulls - weights * (basis @ field)) ** 2 / (weights + 1e-12)
    discord_px = focal_px * np.sqrt(left.sum() / max(np.count_nonzero(weights), 1))
    if discord_px > _MAX_DISCORD_PX or shift_px + _skew_px(survey, keyframe, focal_px) > _MAX_SHIFT_PX:
        return None

    everywhere = 1 / np.maximum(survey.depth_m, np.float32(1e-3))
    parts = terms(np.arange(view.height)[:, None], np.arange(view.width), everywhere)
    everywhere += sum(part * factor for part, factor in zip(parts, field.astype(np.float32), strict=True))
    known = (survey.depth_m > 0) & (everywhere > 0)
    depth_m = np.divide(1, everywhere, out=np.zeros_like(everywhere), where=known)
    return survey._replace(
        camera=keyframe.camera, from_reference=from_reference, depth_m=depth_m, sigma_m=survey.sigma_m * known
    )


def _grid(image: np.ndarray) -> np.ndarray:
    return image[_GRID // 2 :: _GRID, _GRID // 2 :: _GRID]


def _in_view(points: np.ndarray, view: Pinhole) -> np.ndarray:
    u, v, z = view.matrix @ points.T
    return (u > 0) & (u < view.width * z) & (v > 0) & (v < view.height * z)


def _skew_px(survey: Survey, keyframe: Keyframe, focal_px: float) -> float:
    """How far the top and bottom rows move with the new readout time."""
    if not len(flow_px_s := keyframe.observations["flow_px_s"]):
        return 0.0
    late_s = abs(keyframe.camera.readout_s - survey.camera.readout_s) / 2
    return float(np.median(np.hypot(*flow_px_s.T)) * late_s * focal_px / keyframe.camera.pinhole.fx)
