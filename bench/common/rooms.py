"""A Kinect carried by hand through an office, with the faults of a real one, as a TUM folder or as frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.depth_camera import measure_depth
from cairn_bringup.simulator.faults import DepthCamera
from cairn_bringup.simulator.plan import FlightPlan
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import Pose, invert, make_pose
from cairn_core.jit import kernel
from cairn_core.tum import write_poses

_FIRST_NS = 1_000_000_000_000
_TEXELS_PER_M, _TEXTURE_SIDE = 250, 1024
_WORN = DepthCamera(warp_px=0.08, holes=0.08)
_LEVEL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])  # a camera that looks along x


@dataclass(frozen=True)
class Walk:
    path: (
        str  # `desk`: to and fro over it; `orbit`: once round it; `spin`: once on the spot; `wall`: along one
    )
    seconds: float
    seed: int = 0
    width: int = 640
    rate_hz: float = 30.0
    shake: float = 1.0  # of the hand; 1 turns by about 20 degrees a second
    wall_contrast: float = 0.12  # that of the furniture is up to 1
    readout_s: float = 0.028
    exposure_s: float = 0.02
    depth_slip: float = 0.013  # the depth camera runs this much faster, so its lag sweeps a whole frame
    stamp_error_s: float = 0.004  # of the depth's stamps: half of it jitter
    lens_error: float = 0.012  # of the focal length; distortion and registration are off in proportion
    sensor: DepthCamera = _WORN

    @property
    def camera(self) -> Camera:
        """As it is stated."""
        return Camera(Pinhole(640, 480, 525.0, 525.0, 319.5, 239.5).resized(self.width, self.width * 3 // 4))

    @property
    def times_s(self) -> np.ndarray:
        return np.arange(0.0, self.seconds, 1 / self.rate_hz)

    def pose(self, time_s: Any) -> Pose:
        """world_from_camera, for one time or many."""
        t, rng = np.asarray(time_s, float), np.random.default_rng(self.seed)
        hertz = np.array([0.23, 0.6, 1.3, 2.9]) * rng.uniform(0.8, 1.2, (6, 4))
        waves = np.sin(2 * np.pi * (hertz * t[..., None, None] + rng.random((6, 4))))
        hand = self.shake * (waves / hertz / np.array([1, 1, 1.5, 3])).sum(axis=-1) * 0.025
        around, swing, one = 2 * np.pi * t / self.seconds * 1.1, np.sin(1.1 * t), np.ones_like(t)
        x, y, z, yaw, pitch = {
            "desk": (-1.15 * one, 0.6 * swing, 1.4 * one, 0.55 * np.sin(0.8 * t), 0.65 * one),
            "orbit": (-1.7 * np.cos(around), -1.9 * np.sin(around), 1.5 * one, around, 0.45 * one),
            "spin": (-1.4 * one, 0.8 * one, 1.4 * one, around, 0.25 + 0.2 * swing),
            "wall": (1.9 * one, 0.3 * t - 0.5, 1.8 * one, 0 * one, 0 * one),
        }[self.path]
        angles = np.stack([yaw, pitch, 0 * one], axis=-1) + hand[..., :3] * (1.0, 0.8, 0.5)
        turn = Rotation.from_euler("ZYX", angles).as_matrix() @ _LEVEL
        return make_pose(turn, np.stack([x, y, z], axis=-1) + 0.4 * hand[..., 3:])

    def pictures(self) -> Iterator[tuple[int, np.ndarray, int, np.ndarray]]:
        """Each frame's stamp and grey picture, then those of the nearest depth image, in millimetres."""
        lens, rng, error = self.camera.pinhole, np.random.default_rng(self.seed), self.lens_error
        rays = lens.rays(*np.indices((lens.height, lens.width)))[..., :2] / (1 + error)
        rays *= 1 - error * (rays**2).sum(axis=2, keepdims=True)
        plan, depth_hz = (
            FlightPlan(seed=self.seed, depth_camera=self.sensor),
            self.rate_hz * (1 + self.depth_slip),
        )
        for time_s in self.times_s.tolist():
            light = self._smeared(self._draw(time_s, rays)[1], time_s) * (1 + 0.15 * math.sin(0.9 * time_s))
            grey = (light + 2.5 * rng.standard_normal(light.shape, np.float32)).clip(0, 255).astype(np.uint8)
            depth_s = (frame := round(time_s * depth_hz)) / depth_hz
            depth_m = self._draw(depth_s, rays + error / 5)[0]
            view: Any = SimpleNamespace(depth_m=depth_m, glazing=np.zeros_like(depth_m))
            stamp_s = depth_s + self.stamp_error_s * (1 + 0.5 * math.sin(frame**2))
            yield stamp_ns(time_s), grey, stamp_ns(stamp_s), measure_depth(plan, view, lens.fx, frame)

    def write(self, folder: Path) -> None:
        lens = self.camera.pinhole
        calibration = {
            "image_width": lens.width,
            "image_height": lens.height,
            "camera_matrix": {"rows": 3, "cols": 3, "data": lens.matrix.ravel().tolist()},
            "distortion_model": "plumb_bob",
            "distortion_coefficients": {"rows": 1, "cols": 5, "data": [0.0] * 5},
        }
        folder.mkdir(parents=True)
        (folder / "camera.yaml").write_text(yaml.safe_dump(calibration))
        write_poses(
            folder / "truth.tum", np.array([stamp_ns(t) for t in self.times_s]), self.pose(self.times_s)
        )
        with (folder / "rgb.txt").open("w") as photos, (folder / "depth.txt").open("w") as depths:
            for n, (photo_ns, grey, depth_ns, depth_mm) in enumerate(self.pictures()):
                cv2.imwrite(str(folder / f"{n}.jpg"), cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR))
                cv2.imwrite(str(folder / f"{n}.png"), 5 * depth_mm)
                print(f"{photo_ns * 1e-9:.6f} {n}.jpg", file=photos)
                print(f"{depth_ns * 1e-9:.6f} {n}.png", file=depths)

    def _draw(self, time_s: float, rays: np.ndarray) -> np.ndarray:
        rows = self.pose(time_s + self.readout_s * np.linspace(-0.5, 0.5, len(rays)))
        return _cast(rays, rows, _boxes(self.seed, self.wall_contrast), _texture(self.width))

    def _smeared(self, light: np.ndarray, time_s: float) -> np.ndarray:
        """By the flow of a point 1.5 m ahead."""
        move = invert(self.pose(time_s + self.exposure_s)) @ self.pose(time_s)
        flow_px = self.camera.pinhole.fx * (move[:2, 2] + move[:2, 3] / 1.5)
        reach = int(np.abs(flow_px).max() / 2) + 2
        streak = np.zeros((2 * reach + 1,) * 2, np.float32)
        columns, rows = np.rint(reach + np.outer(flow_px, np.linspace(-0.5, 0.5, 32))).astype(int)
        np.add.at(streak, (rows, columns), 1 / 32)
        return cv2.filter2D(cv2.GaussianBlur(light, (0, 0), 0.8), -1, streak)


def stamp_ns(time_s: float) -> int:
    return _FIRST_NS + round(time_s * 1e9)


def flawless(walk: Walk) -> Walk:
    """With a Kinect's noise and holes still, but no other fault."""
    faults = dict.fromkeys(("readout_s", "exposure_s", "depth_slip", "stamp_error_s", "lens_error"), 0.0)
    return replace(walk, sensor=DepthCamera(warp_px=0.0), **faults)


@cache
def _boxes(seed: int, wall_contrast: float) -> np.ndarray:
    """Centre, half sizes, the heading's cosine and sine, brightness and contrast. The room is first."""
    rng = np.random.default_rng(seed)
    rows = [(0, 0, 1.4, 3.2, 3.0, 1.4, 0, 170, wall_contrast), (0, 0, 0.72, 0.6, 0.9, 0.02, 0, 150, 0.15)]
    rows += [(0, y, 0.35, 0.5, 0.02, 0.35, 0, 110, 0.2) for y in (-0.8, 0.8)]
    for _ in range(14):  # what lies on the desk
        x, y, size = rng.uniform(-0.45, 0.45), rng.uniform(-0.8, 0.8), rng.uniform(0.01, (0.1, 0.16, 0.15))
        rows.append((x, y, 0.74 + size[2], *size, rng.uniform(0, 3), rng.uniform(60, 190), rng.random()))
    for angle in rng.uniform(0.7, 5.6, 9):  # and what stands round it
        x, y, size = 2.8 * np.cos(angle), 2.7 * np.sin(angle), rng.uniform(0.15, (0.3, 0.5, 0.9))
        rows.append((x, y, size[2], *size, angle, rng.uniform(60, 190), rng.random()))
    table = np.array(rows, float)
    return np.column_stack([table[:, :6], np.cos(table[:, 6]), np.sin(table[:, 6]), table[:, 7:]])


@cache
def _texture(width: int) -> np.ndarray:
    """Rectangles of every size, from -1 to 1, as sharp as an image that wide can show."""
    rng, texture = np.random.default_rng(0), np.zeros((_TEXTURE_SIDE,) * 2, np.float32)
    for side in np.sort(rng.pareto(1.3, 4000) * 8 + 4)[::-1]:
        left, top = rng.integers(_TEXTURE_SIDE, size=2)
        texture[top : top + int(side), left : left + int(side * rng.uniform(0.5, 2))] = rng.uniform(-1, 1)
    return cv2.GaussianBlur(texture, (0, 0), 500 / width)


@kernel
def _cast(rays: np.ndarray, poses: np.ndarray, boxes: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """(2, H, W): depth and brightness. Each row has its own pose."""
    height, width = rays.shape[:2]
    out, ways, owner = (
        np.full((2, height, width), np.inf, np.float32),
        np.empty((3, width)),
        np.zeros(width, np.int64),
    )
    for row in range(height):
        pose, depths = poses[row], out[0, row]
        for i in range(3):
            for column in range(width):
                ways[i, column] = (
                    pose[i, 0] * rays[row, column, 0] + pose[i, 1] * rays[row, column, 1] + pose[i, 2]
                )
        for n in range(len(boxes)):
            cx, cy, cz, hx, hy, hz, cos, sin, _, _ = boxes[n]
            dx, dy, oz = pose[0, 3] - cx, pose[1, 3] - cy, pose[2, 3] - cz
            ox, oy = cos * dx + sin * dy, cos * dy - sin * dx
            for column in range(width):
                wx, wy = ways[0, column], ways[1, column]
                a, b, c = 1 / (cos * wx + sin * wy), 1 / (cos * wy - sin * wx), 1 / ways[2, column]
                enters = max(-ox * a - hx * abs(a), -oy * b - hy * abs(b), -oz * c - hz * abs(c))
                leaves = min(-ox * a + hx * abs(a), -oy * b + hy * abs(b), -oz * c + hz * abs(c))
                hit = enters if n else leaves
                if 0 < hit <= leaves and hit < depths[column]:
                    depths[column], owner[column] = hit, n
        for column in range(width):
            t, n = depths[column], owner[column]
            x, y, z = (
                pose[0, 3] + t * ways[0, column],
                pose[1, 3] + t * ways[1, column],
                pose[2, 3] + t * ways[2, column],
            )
            u = (0.8 * x + 0.7 * y + 0.37 * n) * _TEXELS_PER_M % (_TEXTURE_SIDE - 1)
            v = (z + 0.45 * y - 0.5 * x) * _TEXELS_PER_M % (_TEXTURE_SIDE - 1)
            i, j = int(u), int(v)
            upper = texture[j, i] + (u - i) * (texture[j, i + 1] - texture[j, i])
            lower = texture[j + 1, i] + (u - i) * (texture[j + 1, i + 1] - texture[j + 1, i])
            out[1, row, column] = boxes[n, 8] * (1 + 0.6 * boxes[n, 9] * (upper + (v - j) * (lower - upper)))
    return out


WALKS = {
    "desk": Walk("desk", 12.0),
    "orbit": Walk("orbit", 20.0, seed=1, shake=0.6),
    "spin": Walk("spin", 12.0, seed=2, shake=1.3),
    "rough": Walk(
        "desk",
        8.0,
        seed=5,
        shake=3.0,
        wall_contrast=0.03,
        exposure_s=0.03,
        stamp_error_s=0.012,
        lens_error=0.025,
        sensor=DepthCamera(warp_px=0.15, holes=0.2),
    ),
    "wall": Walk("wall", 6.0, seed=3, shake=0.5, wall_contrast=0.4),
}
