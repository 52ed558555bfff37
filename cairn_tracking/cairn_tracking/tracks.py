"""The corners being followed, and what they say of the camera's motion."""

import dataclasses
import math

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.records import OBSERVATION
from cairn_tracking import flow, patches
from cairn_tracking.short import among, median
from cairn_tracking.small import hat

_MAX_PIXELS = 600_000  # larger images are halved: corners gain little from them
_SPACING = 0.55  # between corners, as a share of that of an even grid
_CORNER_PX = 5  # the detector's window at half size: about the flow's
_MIN_TRACKS = 12
_MIN_CONTRAST = 3.0  # grey levels; below it a corner is the sensor's noise
MAX_RAY = 2.5  # on the plane z = 1: 68 degrees off the axis

_TRACK = np.dtype(
    [
        ("id", "i8"),
        ("slot", "i8"),  # of its patch
        ("pixel", "f8", 2),
        ("ray", "f8", 3),  # z = 1
        ("last_point", "f8", 2),  # on the plane z = 1, in the frame before
        ("step_px", "f8"),  # since the frame before
        ("drift_s", "f8", 3),  # how fast the ray moves, turning apart
        ("shape", "f8", (2, 2)),  # of the patch's warp
        ("spread", "f8", (2, 2)),  # of the patch's place
        ("correlation", "f8"),  # of the patch with its first picture
        ("keyframe_ray", "f8", 3),
        ("looseness", "f8"),  # its noise on the plane z = 1, against that of a usual corner
        ("frames", "i8"),  # since it was found, or was last told its depth
    ]
)


def shrink_factor(camera: Camera) -> int:
    factor = 1
    while camera.pinhole.width * camera.pinhole.height > _MAX_PIXELS * factor**2:
        factor *= 2
    return factor


def pixels_by_point(camera: Camera, points: np.ndarray) -> np.ndarray:
    """(N, 2, 2): the lens's Jacobian at points on the plane z = 1."""
    nudges = np.array([[0.0, 0.0], [1e-6, 0.0], [0.0, 1e-6]])
    rays = np.ones((3, len(points), 3))
    rays[:, :, :2] = points + nudges[:, None]
    pixels = camera.project(rays.reshape(-1, 3)).reshape(3, -1, 2)
    return (pixels[1:] - pixels[0]).transpose(1, 2, 0) / 1e-6


def shrunk(grey: np.ndarray, factor: int) -> np.ndarray:
    """Pixel p of the result is pixel p * factor of the image."""
    return (
        np.require(grey, requirements=["C", "W"]) if factor == 1 else shrunk(cv2.pyrDown(grey), factor // 2)
    )


class Tracks:
    def __init__(self, camera: Camera, wanted: int, first_id: int = 0):
        self._factor, self._wanted = shrink_factor(camera), wanted
        lens = Pinhole(*(value / self._factor for value in dataclasses.astuple(camera.pinhole)))
        self._camera = dataclasses.replace(camera, pinhole=lens)
        self._templates, self._solvers = patches.prepare(np.zeros((wanted, patches.SIDE, patches.SIDE)))
        self._pyramid: flow.Pyramid = ()
        self._stamps_ns = (0, 0)  # of the last two frames, on the camera's clock
        self._next_id, self._count_at_keyframe = first_id, 0
        self._camera_from_keyframe = np.eye(3)
        self._open: np.ndarray | None = None  # at half size: 255 where a patch touches no mask
        self.table = np.zeros(0, _TRACK)
        self.bare = False  # whether the last search found too few corners to go on
        self.turn_rate_rad_s = np.zeros(3)  # in the camera's frame

    def __len__(self) -> int:
        return len(self.table)

    @property
    def picture(self) -> np.ndarray:
        """The newest, at the size that corners are followed in."""
        return self._pyramid[0]

    def avoid(self, mask: bytes) -> float:
        """No track starts or lives where its patch would touch the mask. Returns the share that it ends."""
        lens = self._camera.pinhole
        clear = masks.clear(mask, (math.ceil(lens.width / 2), math.ceil(lens.height / 2)))
        self._open = cv2.erode(clear, np.ones((patches.RADIUS + 1,) * 2, np.uint8)) if mask else None
        alive = self._are_open(self.table["pixel"])
        self._keep(alive)
        return np.count_nonzero(~alive) / max(len(alive), 1)

    def follow(self, grey: np.ndarray, stamp_ns: int, camera_from_previous: np.ndarray) -> None:
        """Into the next frame. Brickwork aliases, so each search starts where turn and drift predict."""
        self._stamps_ns = self._stamps_ns[1], stamp_ns
        step_s = (stamp_ns - self._stamps_ns[0]) * 1e-9
        before, self._pyramid = self._pyramid, flow.make_pyramid(shrunk(grey, self._factor))
        self._camera_from_keyframe = camera_from_previous @ self._camera_from_keyframe
        self._keep(self.table["ray"] @ camera_from_previous[2] > 0.2)
        if len(self):
            turned = _on_plane(self.table["ray"] @ camera_from_previous.T)
            guesses = self._camera.project(turned + self.table["drift_s"] * step_s)
            found = flow.follow(before, self._pyramid, self.table["pixel"].copy(), guesses)
            self.table["step_px"] = np.hypot(*(found - self.table["pixel"]).T)
            self.table["frames"] += 1
            self.table["last_point"] = self.table["ray"][:, :2]
            alive = self._move_to(found)
            self.table["drift_s"] = (self.table["ray"] - turned[alive]) / step_s

    def mean_step(self) -> np.ndarray:
        """Since the frame before, on the plane z = 1."""
        return (self.table["ray"][:, :2] - self.table["last_point"]).sum(axis=0) / max(len(self), 1)

    def seeming_turn(self) -> tuple[int, int, np.ndarray]:
        """The last two stamps, and the turn that best explains the flow between them; NaN if unseen."""
        if len(self) < _MIN_TRACKS:
            return *self._stamps_ns, np.full(3, np.nan)
        before = np.column_stack([self.table["last_point"], np.ones(len(self))])
        before, now = (
            rays / np.linalg.norm(rays, axis=1, keepdims=True) for rays in (before, self.table["ray"])
        )
        stiffness = len(self) * np.eye(3) - now.T @ before
        return *self._stamps_ns, np.linalg.solve(stiffness, np.cross(now, before).sum(axis=0))

    def end(self, ids: np.ndarray) -> None:
        if len(ids):
            self._keep(~among(self.table["id"], np.sort(ids)))

    def points_at_mid_frame(self, readout_s: float) -> np.ndarray:
        """On the plane z = 1, as if every row were exposed with the middle one."""
        lens = self._camera.pinhole
        late_s = readout_s * (self.table["pixel"][:, 1:] / lens.height - 0.5)
        return self.table["ray"][:, :2] - late_s * self._flow_s()[:, :2]

    def _flow_s(self) -> np.ndarray:
        """How fast the rays move now. The last frame's flow would lag behind a turn."""
        rays = self.table["ray"]
        turning = rays @ hat(self.turn_rate_rad_s)
        return self.table["drift_s"] + turning - rays * turning[:, 2:]

    def _keep(self, which: np.ndarray) -> None:
        if not which.all():
            self.table = self.table.compress(which)

    def surviving_share(self) -> float:
        return len(self) / max(self._count_at_keyframe, 1)

    def parallax_rad(self) -> float:
        """The median since the last keyframe, turning apart."""
        if not len(self):
            return 0.0
        turned = _on_plane(self.table["keyframe_ray"] @ self._camera_from_keyframe.T)
        return median(np.hypot(*(self.table["ray"] - turned)[:, :2].T))

    def refresh(self) -> None:
        """Pin each track to its first picture, and find new corners where there are none."""
        self._pin()
        self._replenish()
        self.bare = len(self) < _MIN_TRACKS

    def mark_keyframe(self) -> np.ndarray:
        """Returns this frame's OBSERVATION table."""
        self.table["keyframe_ray"] = self.table["ray"]
        self._camera_from_keyframe, self._count_at_keyframe = np.eye(3), len(self)
        observations = np.empty(len(self), OBSERVATION)
        observations["track"] = self.table["id"]
        observations["pixel"] = self.table["pixel"] * self._factor
        by_point = pixels_by_point(self._camera, self.table["ray"][:, :2])
        observations["flow_px_s"] = np.einsum("nij,nj->ni", by_point, self._flow_s()[:, :2]) * self._factor
        observations["sharpness"] = patches.sharpness(
            self.table["spread"], self.table["shape"], self.table["correlation"]
        )
        whitening = observations["sharpness"] @ by_point / self._camera.pinhole.fx
        self.table["looseness"] = np.sqrt(np.sum(whitening**2, axis=(1, 2)) / 2) / np.abs(
            np.linalg.det(whitening)
        )
        observations["depth_m"] = observations["sigma_m"] = np.nan
        return observations

    def _are_open(self, pixels: np.ndarray) -> np.ndarray:
        """Whether each was found, and away from the mask."""
        alive = np.isfinite(pixels[:, 0])
        if self._open is not None:
            columns, rows = (pixels[alive] / 2).astype(int).clip(0, np.subtract(self._open.shape[::-1], 1)).T
            alive[alive] = self._open[rows, columns] > 0
        return alive

    def _move_to(self, pixels: np.ndarray) -> np.ndarray:
        alive = self._are_open(pixels)
        self._keep(alive)
        self.table["pixel"], self.table["ray"][:, :2] = pixels[alive], self._camera.unproject(pixels[alive])
        return alive

    def _pin(self) -> None:
        pixels, slots = self.table["pixel"], self.table["slot"].copy()
        warps = np.concatenate([self.table["shape"], pixels[:, :, None]], axis=2)
        correlations = patches.settle(self._pyramid[0], self._templates, self._solvers, slots, warps)
        good = correlations > 0
        self.table["shape"], self.table["correlation"] = warps[:, :, :2], correlations
        self._move_to(np.where(good[:, None], warps[:, :, 2], np.nan))

    def _replenish(self) -> None:
        if len(self) > 0.9 * self._wanted:
            return
        pixels = self._find_corners()
        cut, rays = patches.cut(self._pyramid[0], pixels), self._camera.unproject(pixels)
        good = (cut.std(axis=(1, 2)) > _MIN_CONTRAST) & (np.hypot(*rays.T) < MAX_RAY)
        new = np.zeros(np.count_nonzero(good), _TRACK)
        new["id"], self._next_id = self._next_id + np.arange(len(new)), self._next_id + len(new)
        new["slot"] = np.flatnonzero(np.bincount(self.table["slot"], minlength=self._wanted) == 0)[: len(new)]
        new["pixel"], new["step_px"] = pixels[good], np.inf
        new["ray"], new["shape"] = np.column_stack([rays[good], np.ones(len(new))]), np.eye(2)
        new["keyframe_ray"] = new["ray"]
        if len(self):  # until it has moved, a corner is taken to move like its nearest neighbour
            nearest = np.abs(new["pixel"][:, None] - self.table["pixel"]).sum(axis=2).argmin(axis=1)
            new["drift_s"] = self.table["drift_s"][nearest]
        templates, solvers = patches.prepare(cut[good])
        self._templates[new["slot"]], self._solvers[new["slot"]] = templates, solvers
        new["spread"], new["correlation"] = patches.spreads_of(solvers), 1.0
        self.table = np.concatenate([self.table, new])

    def _find_corners(self) -> np.ndarray:
        """At half size: a patch needs texture, not an exact corner."""
        half, margin = self._pyramid[1], patches.MARGIN_PX
        spacing_px = round(_SPACING * np.sqrt(half.size / self._wanted))
        free = np.zeros_like(half)
        free[margin:-margin, margin:-margin] = 1
        if self._open is not None:
            free &= self._open
        for centre in np.rint(self.table["pixel"] / 2).astype(int).tolist():
            cv2.circle(free, centre, spacing_px, 0, cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(
            half, self._wanted - len(self), 0.002, spacing_px, mask=free, blockSize=_CORNER_PX
        )
        return np.empty((0, 2)) if corners is None else 2.0 * corners.reshape(-1, 2)


def _on_plane(rays: np.ndarray) -> np.ndarray:
    return rays / rays[:, 2:]
