"""Finding spots of a simulated wall in an export, as a person would: by how they look in `elevation.png`."""

import json
from pathlib import Path

import cv2
import numpy as np

from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.raycast import Raycaster
from cairn_bringup.simulator.simulation import Simulation
from cairn_bringup.simulator.textures import bake_textures
from cairn_core.geometry import make_pose, transform_points
from cairn_core.tum import read_poses
from common.scoring import fit_to_flight

_M_PER_PX = 0.01
_AWAY_M = 5000.0  # so far that the true picture is an elevation
_MARGIN_M = 1.0
_PATCH_M, _SEARCH_M = 0.3, 0.25  # to each side
_ALIKE = 0.5  # the least correlation


class TrueWall:
    """From the front."""

    def __init__(self, plan: FlightPlan):
        self.plan, self.surface = plan, Simulation(plan).surface
        sides_m = np.array([plan.wall_width_m, plan.wall_height_m])
        width, height = np.ceil((sides_m + 2 * _MARGIN_M) / _M_PER_PX).astype(int)
        self._middle_px, self._focal_px = np.array([width - 1, height - 1]) / 2, _AWAY_M / _M_PER_PX
        self._eye_m = np.array([sides_m[0] / 2, -_AWAY_M, sides_m[1] / 2])
        rays = (
            np.dstack(np.meshgrid(np.arange(width), np.arange(height))) - self._middle_px
        ) / self._focal_px
        density_px = np.full((height, width), self._focal_px)
        caster = Raycaster(self.surface, bake_textures(plan, self.surface), rays, density_px, False)
        view = caster.draw(make_pose(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), self._eye_m))
        self.grey, self._faces = cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY), view.faces

    def pixels(self, points_m: np.ndarray) -> np.ndarray:
        x, y, z = (points_m - self._eye_m).T
        return self._middle_px + self._focal_px * np.column_stack([x / y, -z / y])

    def faces_at(self, points_m: np.ndarray) -> np.ndarray:
        """The frontmost face before each point; -1 for the sky."""
        columns, rows = np.rint(self.pixels(points_m)).astype(int).T
        return self._faces[rows, columns]


class Elevation:
    """The main wall of an export, read as docs/export.md says."""

    def __init__(self, export: Path, run: Path, flight: Path):
        manifest = json.loads((export / "export.json").read_text())
        self.wall = manifest["walls"][0]
        self.m_per_px, self.size_px = self.wall["mm_per_px"] / 1e3, self.wall["size_px"]
        self.map_from_wall = np.linalg.inv(self.wall["wall_from_map"])
        self._grey = cv2.imread(str(export / self.wall["files"]["photo"]), cv2.IMREAD_GRAYSCALE)
        self._levels = cv2.imread(str(export / self.wall["files"]["depth"]), cv2.IMREAD_UNCHANGED)
        stamps_ns, poses = read_poses(run / "trajectory.tum")
        first = stamps_ns <= read_poses(flight / "truth.tum")[0][-1]
        # It only says where to begin the search.
        truth_from_map = fit_to_flight(flight, stamps_ns[first], poses[first])[0]
        self._wall_from_truth = np.linalg.inv(truth_from_map @ self.map_from_wall)

    def find(self, true: TrueWall, points_m: np.ndarray) -> np.ndarray:
        """Each true point's column and row; NaN where nothing near looks like it."""
        x, y, _ = transform_points(self._wall_from_truth, points_m).T / self.m_per_px
        guesses = np.column_stack([x, self.size_px[1] - y]).round()
        half, reach = round(_PATCH_M / self.m_per_px), round(_SEARCH_M / self.m_per_px)
        grow = self.m_per_px / _M_PER_PX
        blurred, found = (
            cv2.GaussianBlur(true.grey, (0, 0), max(1.0, grow / 2)),
            np.full((len(points_m), 2), np.nan),
        )
        for index, (pixel, guess) in enumerate(zip(true.pixels(points_m), guesses, strict=True)):
            warp = np.column_stack([grow * np.eye(2), pixel - grow * half])
            patch = cv2.warpAffine(
                blurred, warp, (2 * half + 1,) * 2, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
            near = cv2.getRectSubPix(self._grey, (2 * (half + reach) + 1,) * 2, guess.tolist())
            scores = cv2.matchTemplate(near, patch, cv2.TM_CCOEFF_NORMED)
            _, best, _, (column, row) = cv2.minMaxLoc(scores)
            if best > _ALIKE and min(column, row) > 0 and max(column, row) < 2 * reach:
                lines = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
                found[index] = (
                    guess
                    + np.array([column, row])
                    - reach
                    + [(a - c) / (2 * (a - 2 * b + c)) for a, b, c in lines]
                )
        return found

    def corners_m(self, true: TrueWall, corners_m: np.ndarray, jambs_m: np.ndarray) -> np.ndarray:
        """In the wall's frame. The depth image steps at a corner, so it is read on the jamb beside it."""
        pixels, found_m = self.find(true, corners_m), np.full((len(corners_m), 3), np.nan)
        beside = pixels + (jambs_m - corners_m)[:, [0, 2]] * (1, -1) / self.m_per_px
        for index in np.flatnonzero(np.isfinite(pixels[:, 0])):
            column, row = np.rint(beside[index]).astype(int)
            if len(levels := (near := self._levels[row - 1 : row + 2, column - 1 : column + 2])[near > 0]):
                x, y = pixels[index] + 0.5
                out_mm = (np.median(levels) - self.wall["depth_zero"]) * self.wall["depth_mm_per_level"]
                found_m[index] = x * self.m_per_px, (self.size_px[1] - y) * self.m_per_px, out_mm / 1e3
        return found_m
