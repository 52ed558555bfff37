"""Measuring a keyframe against a place: its anchors are found again near a guess, and PnP gives the pose."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_tracking import flow, icp, patches
from cairn_tracking.changes import misfit, nudged, turn_about_z
from cairn_tracking.loops.graph import make_edge
from cairn_tracking.loops.places import MIN_ANCHORS, Place
from cairn_tracking.matching import find_again
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.reprojection import Anchors
from cairn_tracking.sightings import corrected, make_sightings
from cairn_tracking.state import make_state
from cairn_tracking.tracks import shrink_factor

_GUESS_RAD, _GUESS_DEPTHS = 0.03, 0.1
_GUESS_TILT_RAD = 0.004  # a strip of wall cannot tell a climb from a nod, but gravity can
_MIN_AGREEING_SHARE = 0.6
_MIN_OVERLAP, _MIN_ON_SURFACE = 0.1, 0.5  # of a depth camera's points
_NEAR_PX = 3.0
_LOST_PER_RAD, _MOST_PARALLAX_RAD = 0.45, 0.8
_MARGIN = 2.0  # anchors share their errors, which PnP takes to be independent
_SCALE_SIGMA = 0.015  # of the anchors, which are as young as their keyframe


@dataclass(frozen=True)
class Optics:
    """What the window has found out about the camera."""

    corrections: np.ndarray
    sigma: float  # of a sighting, on the plane z = 1
    depth_noise: float = 0.0  # of a depth camera's pairs in ICP, as a share of their depth
    upright: bool = True  # whether an IMU has found gravity


class Fit(NamedTuple):
    place_from_query: Pose
    information: np.ndarray
    agreeing: int


class Tie(NamedTuple):
    place: Place
    edge: np.ndarray  # EDGE, a table of one
    share: float  # of the anchors that the pose brings into view, those that were found where it says
    likeness: float  # that share, over what the change of viewpoint would leave of a perfect match
    scale: float  # the wall's distance by the place's anchors, over that by the keyframe's own


def resect(
    anchors_m: np.ndarray,
    sigma_m: np.ndarray,
    points: np.ndarray,
    guess: Pose,
    up: np.ndarray | None,
    sigma: float,
) -> Fit | None:
    """The camera that sees a place's anchors at those points on its plane z = 1. Any `up` is in its frame."""
    rows, depth_m = np.arange(len(points)), anchors_m[:, 2]
    depths = Anchors(np.zeros(len(rows)), 1 / depth_m, sigma_m / depth_m**2)
    anchors = AnchorSet(rows, anchors_m[:, :2] / anchors_m[:, 2:], depths, np.eye(4))
    covariance = np.diag([_GUESS_TILT_RAD] * 3 + [_GUESS_DEPTHS * np.median(depth_m)] * 3) ** 2
    covariance[:3, :3] += _GUESS_RAD**2 * (np.eye(3) if up is None else np.outer(up, up))
    fix = locate(anchors, rows, points, make_state(guess, np.zeros(9)), covariance, np.eye(4), sigma)
    if fix is None:
        return None
    pose = nudged(guess, fix.change[:6])
    return Fit(pose, fix.information[:6, :6] + np.linalg.inv(covariance), len(rows) - len(fix.disagreeing))


def sensed_edge(earlier: int, later: int, aligned: icp.Alignment, prior: np.ndarray) -> np.ndarray:
    """An EDGE by ICP. A noisy sensor is bent too, which tells the more the further two views differ."""
    covariance = np.linalg.inv(aligned.information / _MARGIN**2 + np.linalg.inv(prior))
    apart = np.linalg.norm(misfit(np.eye(4), aligned.model_from_frame).reshape(2, 3), axis=1).repeat(3)
    return make_edge(
        earlier, later, aligned.model_from_frame, covariance + np.diag(aligned.noise * apart) ** 2
    )


class Surveyor:
    """Ties one keyframe to places."""

    def __init__(self, query: Place, optics: Optics):
        self._query, self._optics, self._camera = query, optics, query.keyframe.camera
        self._grey, self._sensed = cache(Place.grey), cache(Place.sensed)

    def tie(self, place: Place, place_from_query: Pose) -> Tie | None:
        """The guess must be good to about 30 px."""
        sought, pixels = self._find(place, invert(place_from_query))
        found = np.isfinite(pixels[:, 0])
        rows, pixels = sought[found], pixels[found]
        fit = self._fit(place.anchors[rows], pixels, place_from_query) if len(rows) >= MIN_ANCHORS else None
        if fit is None or fit.agreeing < max(MIN_ANCHORS, _MIN_AGREEING_SHARE * len(rows)):
            return None
        covariance = _MARGIN**2 * np.linalg.inv(fit.information)
        covariance[3:, 3:] += _SCALE_SIGMA**2 * np.outer(*[fit.place_from_query[:3, 3]] * 2)
        edge = make_edge(place.index, self._query.index, fit.place_from_query, covariance)
        if (frame := self._sensed(self._query)) and (model := self._sensed(place)):
            aligned = icp.align(frame, icp.points_of(model), fit.place_from_query, covariance)
            if aligned.overlap > _MIN_OVERLAP:
                if aligned.agreeing < _MIN_ON_SURFACE or aligned.floating > 2 * icp.MAX_FLOATING:
                    return None
                edge = sensed_edge(place.index, self._query.index, aligned, covariance)
        points_m = transform_points(invert(fit.place_from_query), place.points_m[rows])
        misses_px = np.hypot(*(self._camera.project(points_m) - pixels).T) / shrink_factor(self._camera)
        share = float(np.count_nonzero(misses_px < _NEAR_PX) / len(sought))
        parallax_rad = min(_parallax_rad(place.points_m[sought], fit.place_from_query), _MOST_PARALLAX_RAD)
        likeness = min(share / (1 - _LOST_PER_RAD * parallax_rad), 1.0)
        return Tie(place, edge, share, likeness, self._scale(points_m, pixels))

    def _find(self, place: Place, query_from_place: Pose) -> tuple[np.ndarray, np.ndarray]:
        """The anchors that should be in view, and their pixels or NaN.

        A drone banks, and the flow cannot turn its windows, so the place's photo is rolled to match.
        """
        roll = turn_about_z(query_from_place)
        matrix = self._camera.pinhole.matrix
        warp = (matrix @ roll @ np.linalg.inv(matrix))[:2]
        pixels = place.anchors["pixel"] @ warp[:, :2].T + warp[:, 2]
        seen_m = transform_points(query_from_place, place.points_m)
        ahead = seen_m[:, 2] > 0.3 * np.linalg.norm(seen_m, axis=1)
        expected = self._camera.project(np.where(ahead[:, None], seen_m, 1.0))
        sought = np.flatnonzero(ahead & self._is_inside(pixels) & self._is_inside(expected))
        if len(sought) < MIN_ANCHORS:
            return sought[:0], pixels[:0]

        grey, warp[:, 2] = self._grey(place), warp[:, 2] / shrink_factor(self._camera)
        before = flow.make_pyramid(
            cv2.warpAffine(grey, warp, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        )
        after = flow.make_pyramid(self._grey(self._query))
        query_from_rolled = query_from_place @ make_pose(roll.T, np.zeros(3))
        inverse_depth = 1 / place.points_m[sought, 2]
        return sought, find_again(
            self._camera, before, after, pixels[sought], inverse_depth, query_from_rolled
        )

    def _scale(self, points_m: np.ndarray, pixels: np.ndarray) -> float:
        own = self._query.anchors
        return float(np.median(points_m[:, 2] / own["depth_m"][_nearest(pixels, own)]))

    def _fit(self, anchors: np.ndarray, pixels: np.ndarray, guess: Pose) -> Fit | None:
        own, again = self._query.keyframe.observations, anchors.copy()
        again["pixel"] = pixels
        again["flow_px_s"] = own["flow_px_s"][_nearest(pixels, own)]
        rays = np.column_stack([self._on_time(anchors), np.ones(len(anchors))])
        anchors_m, points = rays * anchors["depth_m"][:, None], self._on_time(again)
        up = self._query.up if self._optics.upright else None
        return resect(anchors_m, anchors["sigma_m"], points, guess, up, self._optics.sigma)

    def _on_time(self, observations: np.ndarray) -> np.ndarray:
        return corrected(make_sightings(observations, self._camera, 0), self._optics.corrections)

    def _is_inside(self, pixels: np.ndarray) -> np.ndarray:
        margin_px, lens = patches.MARGIN_PX * shrink_factor(self._camera), self._camera.pinhole
        return np.all((pixels > margin_px) & (pixels + margin_px < (lens.width, lens.height)), axis=1)


def _parallax_rad(points_m: np.ndarray, place_from_query: Pose) -> float:
    rays = points_m - place_from_query[:3, 3]
    sines = np.linalg.norm(np.cross(points_m, rays), axis=1)
    return float(np.median(np.arctan2(sines, (points_m * rays).sum(axis=1))))


def _nearest(pixels: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.abs(pixels[:, None] - observations["pixel"]).sum(axis=2).argmin(axis=1)
