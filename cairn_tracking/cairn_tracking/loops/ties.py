"""Measuring a keyframe against a place: its anchors are found again near a guess, and PnP gives the pose."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_tracking import flow, patches
from cairn_tracking.loops.graph import make_edge
from cairn_tracking.loops.places import MIN_ANCHORS, Place
from cairn_tracking.matching import find_again
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.reprojection import Anchors
from cairn_tracking.sightings import corrected, make_sightings
from cairn_tracking.small import exp
from cairn_tracking.state import make_state
from cairn_tracking.tracks import shrink_factor

_GUESS_RAD, _GUESS_DEPTHS = 0.03, 0.1
_MIN_AGREEING_SHARE = 0.6
_MARGIN = 2.0  # anchors share their errors, which PnP takes to be independent
_SCALE_SIGMA = 0.015  # of the anchors, which are as young as their keyframe


@dataclass(frozen=True)
class Optics:
    """What the window has found out about the camera."""

    corrections: np.ndarray
    sigma: float  # of a sighting, on the plane z = 1


class Fit(NamedTuple):
    place_from_query: Pose
    information: np.ndarray
    agreeing: int


class Tie(NamedTuple):
    place: Place
    edge: np.ndarray  # EDGE, a table of one
    share: float  # of the anchors that the pose brings into view, those that were found where it says
    scale: float  # the wall's distance by the place's anchors, over that by the keyframe's own


def resect(
    anchors_m: np.ndarray, sigma_m: np.ndarray, points: np.ndarray, guess: Pose, sigma: float
) -> Fit | None:
    """The camera that sees a place's anchors at those points on its plane z = 1."""
    rows, depth_m = np.arange(len(points)), anchors_m[:, 2]
    depths = Anchors(np.zeros(len(rows)), 1 / depth_m, sigma_m / depth_m**2)
    anchors = AnchorSet(rows, anchors_m[:, :2] / anchors_m[:, 2:], depths, np.eye(4))
    covariance = np.diag([_GUESS_RAD] * 3 + [_GUESS_DEPTHS * np.median(depth_m)] * 3) ** 2
    fix = locate(anchors, rows, points, make_state(guess, np.zeros(9)), covariance, np.eye(4), sigma)
    if fix is None:
        return None
    pose = make_pose(guess[:3, :3] @ exp(fix.change[:3].copy()), guess[:3, 3] + fix.change[3:6])
    return Fit(pose, fix.information[:6, :6] + np.linalg.inv(covariance), len(rows) - len(fix.disagreeing))


class Surveyor:
    """Ties one keyframe to places."""

    def __init__(self, query: Place, optics: Optics):
        self._query, self._optics, self._camera = query, optics, query.keyframe.camera
        self._pyramids: dict[Place, flow.Pyramid] = {}

    def tie(self, place: Place, place_from_query: Pose) -> Tie | None:
        """The guess must be good to about 30 px."""
        sought = self._in_view(place, place_from_query)
        if np.count_nonzero(sought) < MIN_ANCHORS:
            return None
        anchors, pyramids = place.anchors[sought], (self._pyramid(place), self._pyramid(self._query))
        inverse_depth = 1 / anchors["depth_m"].astype(float)
        pixels = find_again(
            self._camera, *pyramids, anchors["pixel"], inverse_depth, invert(place_from_query)
        )
        found = np.isfinite(pixels[:, 0])
        if np.count_nonzero(found) < MIN_ANCHORS:
            return None
        fit = self._fit(place, anchors[found], pixels[found], place_from_query)
        if fit is None or fit.agreeing < max(MIN_ANCHORS, _MIN_AGREEING_SHARE * np.count_nonzero(found)):
            return None
        covariance = _MARGIN**2 * np.linalg.inv(fit.information)
        covariance[3:, 3:] += _SCALE_SIGMA**2 * np.outer(*[fit.place_from_query[:3, 3]] * 2)
        edge = make_edge(place.index, self._query.index, fit.place_from_query, covariance)
        points_m = transform_points(invert(fit.place_from_query), place.points_m[sought][found])
        return Tie(place, edge, fit.agreeing / len(anchors), self._scale(points_m, pixels[found]))

    def _scale(self, points_m: np.ndarray, pixels: np.ndarray) -> float:
        own = self._query.anchors
        return float(np.median(points_m[:, 2] / own["depth_m"][_nearest(pixels, own)]))

    def _fit(self, place: Place, anchors: np.ndarray, pixels: np.ndarray, guess: Pose) -> Fit | None:
        own, again = self._query.keyframe.observations, anchors.copy()
        again["pixel"] = pixels
        again["flow_px_s"] = own["flow_px_s"][_nearest(pixels, own)]
        rays = np.column_stack([self._on_time(anchors), np.ones(len(anchors))])
        anchors_m, points = rays * anchors["depth_m"][:, None], self._on_time(again)
        return resect(anchors_m, anchors["sigma_m"], points, guess, self._optics.sigma)

    def _on_time(self, observations: np.ndarray) -> np.ndarray:
        return corrected(make_sightings(observations, self._camera, 0), self._optics.corrections)[0]

    def _in_view(self, place: Place, place_from_query: Pose) -> np.ndarray:
        points_m, lens = transform_points(invert(place_from_query), place.points_m), self._camera.pinhole
        ahead = points_m[:, 2] > 0.3 * np.linalg.norm(points_m, axis=1)
        pixels = self._camera.project(np.where(ahead[:, None], points_m, 1.0))
        margin_px = patches.MARGIN_PX * shrink_factor(self._camera)
        return ahead & np.all((pixels > margin_px) & (pixels + margin_px < (lens.width, lens.height)), axis=1)

    def _pyramid(self, place: Place) -> flow.Pyramid:
        if place not in self._pyramids:
            self._pyramids[place] = place.pyramid()
        return self._pyramids[place]


def _nearest(pixels: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.abs(pixels[:, None] - observations["pixel"]).sum(axis=2).argmin(axis=1)
