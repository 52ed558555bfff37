"""The last few keyframes, adjusted together. What leaves the window stays as a prior."""

import itertools
from dataclasses import replace

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.records import DepthFrame, ModelView
from cairn_core.rig import Rig
from cairn_tracking.adjustment import (
    OUTLIER_SIGMAS,
    Adjustment,
    Estimate,
    Linearised,
    Prior,
    solve,
    with_navigation,
)
from cairn_tracking.clipping import unclipped
from cairn_tracking.corrections import as_calibrated, corrected_mount
from cairn_tracking.draft import Draft, exposed_bodies
from cairn_tracking.inertial import Delta
from cairn_tracking.legs import Hold, delta_from
from cairn_tracking.links import LINK, renumbered
from cairn_tracking.navigation.factors import Navigation
from cairn_tracking.pnp import AnchorSet
from cairn_tracking.reprojection import Anchors, Reprojection, by_track
from cairn_tracking.short import among, median
from cairn_tracking.sightings import SIGHTING, corrected, make_sightings, pixel_size
from cairn_tracking.state import GYRO_BIAS, OFFSET_S
from cairn_tracking.told_depths import WORTH_TELLING, look_up
from cairn_tracking.vibration import Vibration

# Tracks' noise is measured, within these bounds: it differs fivefold between a sharp wall and a dim hall.
_LEAST_SIGMA_PX, _FIRST_SIGMA_PX, _MOST_SIGMA_PX = 0.2, 0.4, 1.0
_SIGMAS_PER_MEDIAN_ERROR = 1.6
_FIRST_DRAFTS = 10
_STALE_TURN_RAD = 0.005  # a larger correction for the gyro's bias is no longer linear


class Window:
    def __init__(self, rig: Rig, corrections: np.ndarray | None = None, offset_s: float | None = None):
        """The last two are what is believed of the rig so far, if that is not its calibration."""
        self.rig, self.sigma = rig, _FIRST_SIGMA_PX * pixel_size(rig.camera)
        self.vibration = Vibration(rig.imu_noise)
        self.drafts: list[Draft] = []
        self.sightings, self.links = np.empty(0, SIGHTING), np.empty(0, LINK)
        self.corrections = self.believed = as_calibrated(rig.camera) if corrections is None else corrections
        self.offset_s = rig.time_offset_s if offset_s is None else offset_s  # the newest

    @property
    def body_from_camera(self) -> Pose:
        return corrected_mount(self.rig.body_from_camera, self.corrections)

    def cameras(self) -> Pose:
        """odom_from_camera of each draft, when its photo was taken."""
        return exposed_bodies(self.drafts) @ self.body_from_camera

    def add(self, *drafts: Draft) -> None:
        numbered = enumerate(drafts, len(self.drafts))
        new = [make_sightings(d.observations, self.rig.camera, node) for node, d in numbered]
        for sightings, draft in zip(new, drafts, strict=True):
            sightings["told"] = 0.0 if draft.told is None else draft.told
        self.add_sightings(new)
        for draft in drafts:
            if draft.link is not None:
                self.links = np.concatenate([self.links, renumbered(draft.link, len(self.drafts))])
            self.drafts.append(draft)
            self.vibration.add(draft.imu, draft.at_rest)
            # The first legs were flown before there was a spectrum, but hardly with another noise.
            for each in self.drafts[-_FIRST_DRAFTS:] if self.vibration.young else [draft]:
                each.noise, each.delta = self.vibration.densities, None

    def add_sightings(self, tables: list[np.ndarray]) -> None:
        self.sightings = by_track(np.concatenate([self.sightings, *tables]))

    def estimate(self) -> Estimate:
        return Estimate(self.corrections, np.array([draft.state for draft in self.drafts]))

    def accept(self, estimate: Estimate) -> None:
        self.corrections = estimate.corrections
        for draft, state in zip(self.drafts, estimate.states, strict=True):
            draft.state = state
        self.offset_s = float(estimate.states[-1, OFFSET_S])

    def deltas(self) -> list[Delta]:
        return [self._delta(before, after) for before, after in itertools.pairwise(self.drafts)]

    def vision(self, sightings: np.ndarray) -> Reprojection:
        return Reprojection(sightings, len(self.drafts), self.rig.body_from_camera, self.sigma)

    def adjust(self, prior: Prior, rounds: int, navigation: Navigation | None = None) -> Linearised:
        adjustment = Adjustment(prior, self.drafts, self.deltas(), self.vision(self.sightings), self.links)
        if navigation is None or not len(navigation.unknowns):
            return solve(adjustment.linearise, self.estimate(), rounds)
        guess = replace(self.estimate(), sensors=navigation.unknowns)
        return solve(
            lambda estimate: with_navigation(adjustment.linearise(estimate), navigation), guess, rounds
        )

    def anchors(self) -> Anchors:
        """Of the sightings, from the poses as they stand."""
        return self.vision(self.sightings).anchors(exposed_bodies(self.drafts), self.corrections)

    def tell(self, depth: DepthFrame | ModelView) -> np.ndarray:
        """Give depths to the tracks that have none, in that image's keyframe. Returns those tracks."""
        nodes = [node for node, draft in enumerate(self.drafts) if draft.index == depth.key.keyframe]
        if not (nodes and depth.depth_m.size):
            return np.empty(0, np.int64)
        rows = np.flatnonzero(
            (self.sightings["node"] == nodes[0]) & ~self.anchors().have_depth(WORTH_TELLING)
        )
        told = look_up(depth, corrected(self.sightings[rows], self.corrections), pixel_size(self.rig.camera))
        self.sightings["told"][rows] = told
        return self.sightings["track"][rows[told[:, 1] > 0]]

    def measure_noise(self, anchors: Anchors) -> None:
        if len(errors := anchors.checked_errors()):
            sigma = self.sigma * np.sqrt(_SIGMAS_PER_MEDIAN_ERROR * median(errors))  # half-way there
            pixel = pixel_size(self.rig.camera)
            self.sigma = float(np.clip(sigma, _LEAST_SIGMA_PX * pixel, _MOST_SIGMA_PX * pixel))

    def take_anchors(self, anchors: Anchors) -> tuple[AnchorSet, np.ndarray]:
        """Note the anchors in unsent drafts and drop outliers. Returns the newest anchors, and bad tracks."""
        nodes, good = self.sightings["node"], anchors.error_sigmas < OUTLIER_SIGMAS
        for node, draft in enumerate(self.drafts):
            if draft.index is None:
                known = (nodes == node) & good & anchors.have_depth()
                rows = np.searchsorted(draft.observations["track"], self.sightings["track"][known])
                depth_m = 1 / anchors.inverse_depth[known]
                draft.observations["depth_m"] = draft.observations["sigma_m"] = np.nan
                draft.observations["depth_m"][rows] = depth_m
                draft.observations["sigma_m"][rows] = anchors.inverse_depth_sigma[known] * depth_m**2

        newest = nodes == len(self.drafts) - 1
        bad_tracks = self.sightings["track"][newest & ~good]
        anchor_set = self.anchor_set(anchors, newest & good, self.cameras()[-1])
        # The map was made from these poses, so it may not go on vouching for a track that has its own depth.
        if not self.rig.has_depth:
            self.sightings["told"][self.sightings["told"][:, 1] < 0.5 / anchors.inverse_depth_sigma] = 0.0
        self.sightings = self.sightings.compress(good)
        return anchor_set, bad_tracks

    def anchor_set(self, anchors: Anchors, rows: np.ndarray, odom_from_camera: Pose) -> AnchorSet:
        """Of those sightings, all from one camera."""
        seen, depths = self.sightings[rows], Anchors(*(column[rows] for column in anchors))
        return AnchorSet(seen["track"], corrected(seen, self.corrections), depths, odom_from_camera)

    def marginalise_first(self, prior: Prior) -> Prior:
        """The first keyframe's tracks go into the prior. Their newer half stays, so they keep a baseline."""
        tracks, nodes = self.sightings["track"], self.sightings["node"]
        leaving = among(tracks, tracks[nodes == 0])
        first, second = self.drafts[:2]
        vision = self.vision(self.sightings.compress(leaving))
        links = self.links[self.links["earlier"] == 0]
        adjustment = Adjustment(prior, self.drafts, [self._delta(first, second)], vision, links)
        linearised = adjustment.linearise(self.estimate())
        self.sightings = self.sightings.compress(~leaving | (nodes >= len(self.drafts) // 2))
        self.forget_first()
        return linearised.without_first_node()

    def forget_first(self) -> Draft:
        self.sightings = self.sightings.compress(self.sightings["node"] > 0)
        self.sightings["node"] -= 1
        self.links = renumbered(self.links, -1)
        return self.drafts.pop(0)

    def _delta(self, before: Draft, after: Draft) -> Delta:
        if not after.linked:
            return Hold(before.state, after.state)
        delta, span_ns = after.delta, (before.stamp_ns, after.stamp_ns)
        if (
            delta is None
            or np.abs(before.state[GYRO_BIAS] - delta.biases[:3]).max() * delta.duration_s > _STALE_TURN_RAD
        ):
            imu, noise = unclipped(after.imu, after.noise)
            after.delta = delta = delta_from(before.state, before.at_rest, imu, span_ns, noise)
            delta.covariance[-1, -1] += after.jitter_s**2
        return delta
