"""The depth stage: keyframes in, one depth frame for each out."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from cairn_core.geometry import invert
from cairn_core.records import NO_VIEW, DepthFrame, Keyframe, KeyframePoses
from cairn_depth import neighbours
from cairn_depth.parallax import Neighbour, baseline_m
from cairn_depth.photo import DEPTH_LEVEL, Photo, prepare
from cairn_depth.search import sweep_all
from cairn_depth.settings import DepthSettings
from cairn_depth.stereo import measure

_AHEAD = 4  # keyframes that one waits for, live, so that it has neighbours on both sides
_BEHIND = 12
_MIN_ANCHORS = 12
_FARTHEST_M = 100.0


class Depth:
    """Measures keyframes as they come, against those just before and after."""

    def __init__(self, settings: DepthSettings):
        self._settings = settings
        self._poses: KeyframePoses | None = None
        self._recent: dict[int, Keyframe] = {}  # of one stretch of unbroken tracking
        self._waiting: list[int] = []
        self._surveys: list[tuple[int, bytes]] = []
        self._surveyor = _Surveyor(self._recent.__getitem__, settings)

    def set_poses(self, poses: KeyframePoses) -> None:
        if self._poses is None or poses.scan != self._poses.scan:
            self._recent.clear()
            self._waiting.clear()
            self._surveyor = _Surveyor(self._recent.__getitem__, self._settings)
        elif poses.revision < self._poses.revision:
            return
        self._poses = poses

    def add(self, keyframe: Keyframe) -> list[DepthFrame]:
        """The frames that are ready, in order. The poses must already list the keyframe."""
        index, frames = keyframe.key.keyframe, []
        if self._recent:
            newest = self._recent[max(self._recent)].key
            if index <= newest.keyframe:
                return []
            if keyframe.key.segment != newest.segment:
                frames = self.flush()
                self._recent.clear()
        self._recent[index] = keyframe
        self._waiting.append(index)
        if len(self._recent) > _BEHIND + 1 + _AHEAD:
            del self._recent[min(self._recent)]
        return frames + self._release(_AHEAD)

    def flush(self) -> list[DepthFrame]:
        """Measure what was held back for later neighbours."""
        return self._release(0)

    def take_surveys(self) -> list[tuple[int, bytes]]:
        """What the scan should keep of the keyframes that were measured since the last call."""
        surveys, self._surveys = self._surveys, []
        return surveys

    def _release(self, hold: int) -> list[DepthFrame]:
        frames = []
        while self._poses is not None and len(self._waiting) > hold:
            frames.append(self._surveyor.survey(self._waiting.pop(0), np.array([*self._recent]), self._poses))
        return frames


def measure_flight(
    load: Callable[[int], Keyframe],
    poses: KeyframePoses,
    settings: DepthSettings,
    stored: Callable[[int], bytes | None] = lambda _: None,
) -> Iterator[DepthFrame]:
    """Every keyframe's depth frame, with neighbours from anywhere in its segment."""
    surveyor = _Surveyor(load, settings)
    for index, segment in enumerate(poses.segments):
        yield surveyor.survey(index, np.flatnonzero(poses.segments == segment), poses)


class _Surveyor:
    """Decides whether a keyframe is worth measuring, and against which others."""

    def __init__(self, load: Callable[[int], Keyframe], settings: DepthSettings):
        self._load, self._settings = load, settings
        self._photo = lru_cache(maxsize=24)(lambda index: prepare(load(index), settings.max_pixels))
        self._last: tuple[int, float] | None = None  # the last that was measured, and its typical depth

    def survey(self, index: int, candidates: np.ndarray, poses: KeyframePoses) -> DepthFrame:
        keyframe = self._load(index)
        if self._adds_little(index, poses) and index != candidates[-1]:
            return _empty(keyframe)
        photo, candidates = self._photo(index), candidates[candidates != index]
        relative = invert(poses.map_from_camera[candidates]) @ poses.map_from_camera[index]

        def pick(chosen: list[int]) -> list[Neighbour]:
            return [Neighbour(self._photo(int(candidates[i])), relative[i]) for i in chosen]

        typical_m = _anchor_depth_m(keyframe) or _scouted_depth_m(photo, pick(neighbours.closest(relative)))
        if typical_m is None:
            return _empty(keyframe)
        far_rad = np.radians(self._settings.baseline_deg)
        chosen = neighbours.choose(relative, np.abs(candidates - index), photo.views[0], typical_m, far_rad)
        measured = measure(photo, pick(chosen), typical_m) if chosen else None
        if measured is None:
            return _empty(keyframe)
        self._last = index, typical_m
        depth_m, sigma_m = measured
        view = photo.views[DEPTH_LEVEL]
        return DepthFrame(keyframe.key, keyframe.stamp_ns, view, depth_m, sigma_m, photo.rgb)

    def _adds_little(self, index: int, poses: KeyframePoses) -> bool:
        if self._last is None or poses.segments[self._last[0]] != poses.segments[index]:
            return False
        last, typical_m = self._last
        move = invert(poses.map_from_camera[last]) @ poses.map_from_camera[index]
        turn_rad = np.arccos(np.clip(move[2, 2], -1, 1))
        change_rad = max(np.linalg.norm(move[:3, 3]) / typical_m, turn_rad / 2)
        return bool(change_rad < np.radians(self._settings.spacing_deg))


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


def _empty(keyframe: Keyframe) -> DepthFrame:
    nothing, no_colour = np.zeros((0, 0), np.float32), np.zeros((0, 0, 3), np.uint8)
    return DepthFrame(keyframe.key, keyframe.stamp_ns, NO_VIEW, nothing, nothing, no_colour)
