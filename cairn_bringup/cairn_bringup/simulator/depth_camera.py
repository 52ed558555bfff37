"""A structured-light depth camera such as a Kinect, with its images registered to the colour camera's."""

import cv2
import numpy as np

from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import View

_BASELINE_M = 0.075  # to the projector, which stands to the right
_DISPARITY_PX_M = 580 * _BASELINE_M  # over the depth
_STEP_PX = 1 / 8
_WINDOW_PX = 4  # of the matcher at 640 pixels across: errors within it are shared
_RAGGED_PX = 0.8  # how far a depth is taken from beside its pixel
_STEEPEST = np.tan(np.radians(78))
_BLOTCH_PX = 24


def measure_depth(plan: FlightPlan, view: View, focal_px: float, frame: int) -> np.ndarray:
    """(H, W) uint16 millimetres; 0 where nothing was measured."""
    sensor, rng, shape = plan.depth_camera, plan.random("depth", frame), view.depth_m.shape
    assert sensor is not None
    scale = shape[1] / 640

    def noise(grain_px: float, source: np.random.Generator = rng) -> np.ndarray:
        coarse = source.standard_normal(
            [max(round(side / grain_px / scale), 2) for side in shape], np.float32
        )
        field = cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)
        return field / field.std()

    depth_m: np.ndarray = np.where(view.glazing > 0.5, 0, view.depth_m)
    depth_m[_unlit(depth_m, focal_px)] = 0
    rows, columns = (axis + _RAGGED_PX * scale * noise(_WINDOW_PX) for axis in np.indices(shape, np.float32))
    depth_m = cv2.remap(depth_m, columns, rows, cv2.INTER_NEAREST)
    measured = (depth_m >= sensor.range_m[0]) & (depth_m <= sensor.range_m[1])
    blotches = noise(_BLOTCH_PX)
    measured &= blotches >= np.quantile(blotches, sensor.holes)
    disparity_px = _DISPARITY_PX_M / np.where(measured, depth_m, 1) + sensor.noise_px * noise(_WINDOW_PX)
    disparity_px += sensor.warp_px * noise(160, plan.random("depth warp"))
    depth_m = _DISPARITY_PX_M / np.maximum(np.rint(disparity_px / _STEP_PX) * _STEP_PX, 1)
    return np.rint(1000 * depth_m * measured).astype(np.uint16)


def _unlit(depth_m: np.ndarray, focal_px: float) -> np.ndarray:
    """Where the pattern falls too aslant to be read, or where something nearer shades it."""
    far_m = np.where(depth_m > 0, depth_m, 1e3)
    aslant = np.hypot(*np.gradient(far_m)) * focal_px / far_m > _STEEPEST
    projector_px = np.arange(depth_m.shape[1]) - focal_px * _BASELINE_M / far_m
    return aslant | (projector_px > np.minimum.accumulate(projector_px[:, ::-1], axis=1)[:, ::-1] + 0.5)
