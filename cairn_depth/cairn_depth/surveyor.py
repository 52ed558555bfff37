"""Decides whether a keyframe is worth measuring, and against which others."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cairn_core.blur import HARMFUL_PX, too_blurred
from cairn_core.geometry import Pose, invert
from cairn_core.records import NO_VIEW, DepthFrame, Keyframe, KeyframePoses
from cairn_depth import neighbours
from cairn_depth.parallax import Neighbour, baseline_m
from cairn_depth.photo import DEPTH_LEVEL, Photo, prepare
from cairn_depth.revision import revised
from cairn_depth.search import sweep_all
from cairn_depth.sensor import overlaid, sensor_frame
from cairn_depth.settings import DepthSettings
from cairn_depth.stereo import measure
from cairn_depth.survey import Survey

_MIN_ANCHORS = 12
_FARTHEST_M = 100.0
_BLUR_PEERS = 8  # the keyframes round a blurred one that tell whether the whole flight is
_WORTH_REPEATING = 1.7  # times the parallax that a keyframe had in flight


class Surveyor:
    """`candidates` are the keyframes that may serve as neighbours, with the one that is measured."""

    def __init__(self, load: Callable[[int], Keyframe], settings: DepthSettings):
        self._load, self._settings = load, settings
        self._photo = lru_cache(maxsize=24)(lambda index: prepare(load(index), settings.max_pixels))
        self._last: tuple[int, float] | None = None  # the last that was measured, and its typical depth

    def adds_little(self, index: int, poses: KeyframePoses, thrift: float = 1.0) -> bool:
        if self._last is None or poses.segments[self._last[0]] != poses.segments[index]:
            return False
        last, typical_m = self._last
        move = invert(poses.map_from_camera[last]) @ poses.map_from_camera[index]
        turn_rad = np.arccos(np.clip(move[2, 2], -1, 1))
        change_rad = max(np.linalg.norm(move[:3, 3]) / typical_m, turn_rad / 2)
        return bool(change_rad < np.radians(thrift * self._settings.spacing_deg))

    def survey(self, index: int, candidates: np.ndarray, poses: KeyframePoses) -> Survey | None:
        if self._is_blurred(index, candidates):
            return None
        keyframe, photo, others = self._load(index), self._photo(index), candidates[candidates != index]

        def pick(chosen: list[int]) -> list[Neighbour]:
            return list(map(Neighbour, map(self._photo, chosen), _from_reference(index, chosen, poses)))

        typical_m = _anchor_depth_m(keyframe) or _scouted_depth_m(
            photo, pick(others[neighbours.closest(_from_reference(index, others, poses))].tolist())
        )
        if typical_m is None:
            return None
        chosen = self._choose(index, others, poses, typical_m)
        while blurred := [other for other in chosen if self._is_blurred(other, candidates)]:
            others = np.setdiff1d(others, blurred)
            chosen = self._choose(index, others, poses, typical_m)
        measured = measure(photo, pick(chosen), typical_m) if chosen else None
        if measured is None:
            return None
        self._last = index, typical_m
        return Survey(keyframe.camera, typical_m, chosen, _from_reference(index, chosen, poses), *measured)

    def revise(
        self, index: int, flown: Survey, candidates: np.ndarray, poses: KeyframePoses
    ) -> Survey | None:
        """Carry a survey over to the new poses; or measure again, if they or the neighbours differ much."""
        from_reference = _from_reference(index, flown.neighbours, poses)
        survey = revised(flown, self._load(index), from_reference, self._photo(index).views[DEPTH_LEVEL])
        best = self._choose(index, candidates[candidates != index], poses, flown.typical_m)
        best_m = neighbours.parallax_m(_from_reference(index, best, poses))
        if survey is None or best_m > _WORTH_REPEATING * neighbours.parallax_m(from_reference):
            survey = self.survey(index, candidates, poses) or survey
        self._last = (index, survey.typical_m) if survey else self._last
        return survey

    def frame(self, index: int, survey: Survey | None) -> DepthFrame:
        keyframe = self._load(index)
        if survey is None and keyframe.depth:
            return sensor_frame(keyframe, self._settings.max_pixels)
        if survey is None:
            nothing, no_colour = np.zeros((0, 0), np.float32), np.zeros((0, 0, 3), np.uint8)
            return DepthFrame(keyframe.key, keyframe.stamp_ns, NO_VIEW, nothing, nothing, no_colour)
        photo = self._photo(index)
        seen = photo.grey[DEPTH_LEVEL] > 0  # the airframe may have been found since
        images = survey.depth_m * seen, survey.sigma_m * seen, photo.rgb
        frame = DepthFrame(keyframe.key, keyframe.stamp_ns, photo.views[DEPTH_LEVEL], *images)
        return overlaid(frame, keyframe) if keyframe.depth else frame

    def _choose(self, index: int, others: np.ndarray, poses: KeyframePoses, typical_m: float) -> list[int]:
        view, far_rad = self._photo(index).views[0], np.radians(self._settings.baseline_deg)
        centres_m = poses.map_from_camera[:, :3, 3]
        others = others[neighbours.within_reach(centres_m[others] - centres_m[index], typical_m)]
        relative, apart = _from_reference(index, others, poses), np.abs(others - index)
        return others[neighbours.choose(relative, apart, view, typical_m, far_rad)].tolist()

    def _is_blurred(self, index: int, candidates: np.ndarray) -> bool:
        if (blur_px := self._photo(index).blur_px) <= HARMFUL_PX:
            return False
        peers = candidates[np.argsort(np.abs(candidates - index), kind="stable")[1 : _BLUR_PEERS + 1]]
        return too_blurred(blur_px, [self._photo(peer).blur_px for peer in peers.tolist()])


def _from_reference(index: int, others: np.ndarray | list[int], poses: KeyframePoses) -> Pose:
    return invert(poses.map_from_camera[others]) @ poses.map_from_camera[index]


def _anchor_depth_m(keyframe: Keyframe) -> float | None:
    depths_m = keyframe.observations["depth_m"]
    depths_m = depths_m[depths_m > 0]
    return min(float(np.median(depths_m)), _FARTHEST_M) if len(depths_m) >= _MIN_ANCHORS else None


def _scouted_depth_m(photo: Photo, closest: list[Neighbour]) -> float | None:
    """The scene's median depth, from a coarse sweep over all that the closest neighbours could see."""
    if not closest:
        return None
    nearest_m = 1.5 * min(map(baseline_m, closest))
    estimate = sweep_all(photo, closest, 3 * nearest_m, nearest_m)
    if not estimate.trusted.any():
        return None
    return 1 / max(float(np.median(estimate.offset[estimate.trusted]) + estimate.plane[2]), 1 / _FARTHEST_M)
