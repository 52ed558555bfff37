"""Ties between passes: an earlier keyframe's anchors, found again in a later one that shows the same wall.

Each is sought only near where the flight expects it, which is far less than a window bay, so a
repeating facade cannot tie the wrong two places together.
"""

from collections.abc import Callable, Collection

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.records import OBSERVATION
from cairn_tracking import flow, patches
from cairn_tracking.matching import find_again
from cairn_tracking.pnp import locate
from cairn_tracking.reprojection import Anchors
from cairn_tracking.short import among, median
from cairn_tracking.sightings import corrected, make_sightings
from cairn_tracking.state import CHANGE, changed, pose_of
from cairn_tracking.tracks import shrink_factor, shrunk
from cairn_tracking.window import Window

_EVERY_KEYFRAMES, _RETRY_KEYFRAMES = 4, 3
_MOST_TIES = 400  # over one wall each is coupled to all others, so solving costs the cube of their number
_MAX_SHIFT = 0.8  # between the places that the two look at, as a share of the distance
_MAX_TURN_RAD = 0.5
_MAX_SHARED_TRACKS = 10  # more, and tracking has tied the two already
_MIN_MATCHES = 15
_MIN_AGREEING_SHARE = 0.7
_DRIFT_COVARIANCE = np.diag([0.02] * 3 + [0.5] * 3) ** 2


class Revisits:
    def __init__(self, window: Window, anchors: Anchors, load_grey: Callable[[int], np.ndarray]):
        """`anchors` are those of the window's sightings."""
        self._window, self._load_grey = window, load_grey
        cameras = window.cameras()
        known = np.flatnonzero(anchors.have_depth())
        known = known[np.argsort(window.sightings["node"][known], kind="stable")]
        by_node = np.split(
            known, np.searchsorted(window.sightings["node"][known], np.arange(1, len(cameras)))
        )
        self._anchors = [
            window.anchor_set(anchors, rows, camera) for rows, camera in zip(by_node, cameras, strict=True)
        ]
        self._depths_m = np.array(
            [
                1 / median(anchors.inverse_depth[rows]) if len(rows) >= _MIN_MATCHES else np.nan
                for rows in by_node
            ]
        )
        self._axes = cameras[:, :3, 2]
        self._looks_at_m = cameras[:, :3, 3] + self._depths_m[:, None] * self._axes

    def find(self, tied: Collection[int]) -> dict[int, np.ndarray]:
        """A table of new sightings for each keyframe that is tied now. Those in `tied` have theirs."""
        ties, drift, due = {}, np.zeros((1, CHANGE)), 0
        every = max(_EVERY_KEYFRAMES, len(self._window.drafts) // _MOST_TIES)
        for later, draft in enumerate(self._window.drafts):
            due = later + every if later in tied else due
            if later < due or (earlier := self._partner(later)) is None:
                continue
            # Drift builds up slowly, so the last tie's is the best guess of this one's.
            if tie := self._tie(earlier, later, changed(draft.state[None], drift)[0]):
                ties[later], due = tie[0], later + every
                drift[0, :6] += tie[1]
            else:
                drift[:], due = 0.0, later + _RETRY_KEYFRAMES
        return ties

    def _partner(self, later: int) -> int | None:
        shifts = (
            np.linalg.norm(self._looks_at_m[:later] - self._looks_at_m[later], axis=1) / self._depths_m[later]
        )
        alike = (shifts < _MAX_SHIFT) & (self._axes[:later] @ self._axes[later] > np.cos(_MAX_TURN_RAD))
        alike &= np.abs(np.log(self._depths_m[:later] / self._depths_m[later])) < np.log(patches.MAX_STRETCH)
        tracks = self._window.drafts[later].observations["track"]
        for earlier in np.flatnonzero(alike)[np.argsort(shifts[alike])]:
            if np.count_nonzero(among(tracks, self._anchors[earlier].tracks)) <= _MAX_SHARED_TRACKS:
                return int(earlier)
        return None

    def _tie(self, earlier: int, later: int, state: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The sightings, and how far they move `state`."""
        window, anchors, draft = self._window, self._anchors[earlier], self._window.drafts[later]
        found = self._match(
            earlier, later, invert(pose_of(state) @ window.body_from_camera) @ anchors.odom_from_camera
        )
        found = found[~np.isin(found["track"], draft.observations["track"])]
        sightings = make_sightings(found, window.rig.camera, later)
        points = corrected(sightings, window.corrections)
        fix = locate(
            anchors, found["track"], points, state, _DRIFT_COVARIANCE, window.body_from_camera, window.sigma
        )
        if fix is None:
            return None
        agreeing = sightings[~np.isin(found["track"], fix.disagreeing)]
        return (
            (agreeing, fix.change)
            if len(agreeing) >= max(_MIN_MATCHES, _MIN_AGREEING_SHARE * len(found))
            else None
        )

    def _match(self, earlier: int, later: int, later_from_earlier: Pose) -> np.ndarray:
        """OBSERVATIONs in the later keyframe."""
        camera, anchors = self._window.rig.camera, self._anchors[earlier]
        factor = shrink_factor(camera)
        before, after = (
            flow.make_pyramid(shrunk(self._load_grey(node), factor)) for node in (earlier, later)
        )
        seen, own = (self._window.drafts[node].observations for node in (earlier, later))
        pixels = seen["pixel"][np.searchsorted(seen["track"], anchors.tracks)]
        pixels = find_again(camera, before, after, pixels, anchors.depths.inverse_depth, later_from_earlier)
        good = np.isfinite(pixels[:, 0])
        found = np.zeros(np.count_nonzero(good), OBSERVATION)
        found["track"], found["pixel"] = anchors.tracks[good], pixels[good]
        nearest = np.abs(found["pixel"][:, None] - own["pixel"]).sum(axis=2).argmin(axis=1)
        found["flow_px_s"], found["sharpness"] = own["flow_px_s"][nearest], np.eye(2)
        return found
