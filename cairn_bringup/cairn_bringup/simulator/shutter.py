"""A shutter that rolls, or stays open: one instant's picture, warped by its depth to the other instants."""

import cv2
import numpy as np

from cairn_bringup.simulator.raycast import View
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import invert

_THINNING = 4  # the flow is smooth enough to be worked out on a coarser grid
_BLUR_STEP_PX = 1.5
_MAX_INSTANTS = 24


class Shutter:
    def __init__(self, simulation: Simulation):
        self._simulation, self._imaging = simulation, simulation.plan.imaging
        self._size = width, height = simulation.plan.image_size
        self._coarse = (width // _THINNING, height // _THINNING)
        self._rays = np.insert(cv2.resize(simulation.rays, self._coarse), 2, 1.0, axis=2)
        self._resting_px = simulation.rig.camera.project(self._rays.reshape(-1, 3))
        self._rows_s = self._imaging.readout_s * ((np.arange(self._coarse[1]) + 0.5) / self._coarse[1] - 0.5)
        self._pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)

    def take(self, view: View, time_s: float) -> np.ndarray:
        """`view` is that at `time_s`, the middle of the middle row's exposure."""
        exposure_s = self._imaging.exposure_s
        if not (exposure_s or self._imaging.readout_s):
            return view.rgb
        depth_m = cv2.resize(view.depth_m, self._coarse, interpolation=cv2.INTER_NEAREST_EXACT)
        nearness = np.divide(1, depth_m, out=np.zeros_like(depth_m), where=depth_m > 0)
        first, last = (self._flow_px(nearness, time_s, end * exposure_s) for end in (-0.5, 0.5))
        blur_px = np.median(np.linalg.norm(last - first, axis=2))
        instants = int(min(blur_px // _BLUR_STEP_PX + 1, _MAX_INSTANTS))
        total = np.zeros(view.rgb.shape, np.float32)
        # A single instant must stay as sharp as it was drawn.
        sampling = cv2.INTER_CUBIC if instants == 1 else cv2.INTER_LINEAR
        for share in (np.arange(instants) + 0.5) / instants:
            sources = self._pixels + cv2.resize(first + float(share) * (last - first), self._size)
            cv2.accumulate(cv2.remap(view.rgb, sources, None, sampling, None, cv2.BORDER_REPLICATE), total)
        return cv2.convertScaleAbs(total, alpha=1 / instants)

    def _flow_px(self, nearness: np.ndarray, time_s: float, late_s: float) -> np.ndarray:
        """From each pixel to where the view shows what it sees, `late_s` after its row's own time."""
        cameras = self._simulation.world_from_camera(time_s + np.append(late_s + self._rows_s, 0.0))
        view_from_row = invert(cameras[-1]) @ cameras[:-1]
        points = self._rays @ view_from_row[:, :3, :3].swapaxes(1, 2)
        points += nearness[..., None] * view_from_row[:, None, :3, 3]
        flow_px = self._simulation.rig.camera.project(points.reshape(-1, 3)) - self._resting_px
        return flow_px.reshape(*nearness.shape, 2).astype(np.float32)
