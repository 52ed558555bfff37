"""Finding gravity, biases and metric scale from the first keyframes, at rest or in mid-air."""

import numpy as np

from cairn_tracking import glide
from cairn_tracking.adjustment import Linearised, Prior
from cairn_tracking.draft import MOST_RESTING_FRAMES, Draft
from cairn_tracking.offset_search import OffsetSearch
from cairn_tracking.plausibility import objection
from cairn_tracking.restamping import restamp, whole_imu
from cairn_tracking.rough_path import GUESSED_DEPTH_M, rough_path
from cairn_tracking.state import GYRO_BIAS, POSITION
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window

_MIN_KEYFRAMES, _MOST_KEYFRAMES = 5, 30
_SETTLED_KEYFRAMES = 6  # after so many at rest, what came before is of no more use
_PATIENT_KEYFRAMES = 12  # after so many, a rougher scale is better than losing the first of them
_HOPELESS, _HOPELESS_EVERY = 12, 4  # after so many objections it tries less often, to spare the board
_MIN_PARALLAX_RAD = 0.04
_MIN_ANCHORS = 20
_ON_TIME_S = 0.008  # keyframes stamped further off than this are stamped again first
_UNMOVED = np.eye(4)


class Start:
    """Each attempt adjusts the whole window from a rough guess; the result's covariance judges it."""

    def __init__(self, window: Window, origin_m: np.ndarray, scale_sigma: float):
        self._window, self._origin_m, self._scale_sigma = window, origin_m, scale_sigma
        self.moved, self._objections, self._attempts = False, 0, 0
        self._path_m: dict[Draft, np.ndarray] = {}  # of the last attempt
        self._gyro_bias = np.zeros(3)
        self._offset_search = OffsetSearch(window.rig.time_offset_s, window.rig.body_from_camera)

    def watch(self, tracks: Tracks) -> None:
        """On every frame."""
        self._offset_search.add(*tracks.seeming_turn())

    def attempt(self) -> tuple[Prior, Linearised] | None:
        window = self._window
        self._trim()
        if len(window.drafts) < _MIN_KEYFRAMES or window.drafts[-1].at_rest:
            return None
        self._attempts += 1
        if self._objections > _HOPELESS and self._attempts % _HOPELESS_EVERY:
            return None
        offset_s = self._set_clocks()
        # Always afresh: while scale cannot be seen, a solution that is carried on shrinks and looks certain.
        guess = rough_path(window, self._origin_m, self._gyro_bias)
        window.accept(guess)
        window.offset_s = offset_s
        if np.ptp(guess.states[:, POSITION], axis=0).max() < _MIN_PARALLAX_RAD * GUESSED_DEPTH_M:
            return None
        self.moved = True
        prior = Prior.at_start(guess.states[0], window.believed)
        solved = self._adjust(prior)
        if len(window.drafts) >= 2 * _PATIENT_KEYFRAMES and not solved.sigmas().scale < self._limit:
            sigma, factor = glide.measure(window.drafts)
            if sigma < self._limit:
                estimate, prior = glide.stretched(solved.estimate, prior, sigma, factor)
                window.accept(estimate)
                solved = self._adjust(prior)
        if self._is_good(solved, offset_s):
            return prior, solved
        window.corrections = window.believed
        return None

    @property
    def _limit(self) -> float:
        """On the sigma of scale."""
        return self._scale_sigma * min(max(len(self._window.drafts) / _PATIENT_KEYFRAMES, 1.0), 2.0)

    def _adjust(self, prior: Prior) -> Linearised:
        for rounds in (6, 12):  # in between, the IMU is integrated again with better biases
            solved = self._window.adjust(prior, rounds)
            self._window.accept(solved.estimate)
            self._window.measure_noise(solved.anchors)
        return solved

    def _is_good(self, solved: Linearised, offset_s: float) -> bool:
        """Also keeps what the next attempt can use of it. `offset_s` is the time offset from before it."""
        window = self._window
        self._objections = self._objections + 1 if objection(solved, starting=True) else 0
        anchored = solved.anchors.have_depth() & (window.sightings["node"] == len(window.drafts) - 1)
        fits, repeated = not self._objections and anchored.sum() >= _MIN_ANCHORS, self._repeats_the_last()
        scale_sigma, offset_sigma_s, *_ = solved.sigmas()
        late_s = abs(window.offset_s - window.drafts[-1].offset_s)
        on_time = late_s < max(_ON_TIME_S, 2 * offset_sigma_s)
        if fits and repeated and on_time and scale_sigma < self._limit:
            return True
        if not (fits and offset_sigma_s < _ON_TIME_S):
            window.offset_s = offset_s
        self._gyro_bias = solved.estimate.states[-1, GYRO_BIAS] if fits else np.zeros(3)
        return False

    @property
    def contradicted(self) -> bool:
        """One attempt may just have begun from a poor guess."""
        return self._objections >= 3

    def _trim(self) -> None:
        """However long the wait for motion, it holds a bounded number of keyframes."""
        drafts = self._window.drafts
        while len(drafts) > 3:
            resting = all(draft.at_rest for draft in drafts[1:4])
            settled = len(drafts) > _SETTLED_KEYFRAMES and all(
                d.at_rest for d in drafts[-_SETTLED_KEYFRAMES:]
            )
            if not (resting or settled or len(drafts) > _MOST_KEYFRAMES):
                return
            self._forget_first(resting)

    def _forget_first(self, resting: bool) -> None:
        gone, first = self._window.forget_first(), self._window.drafts[0]
        for frame in first.frames:
            frame.previous_from_body = _UNMOVED
        first.frames = (gone.frames + first.frames)[-MOST_RESTING_FRAMES:] if resting else first.frames[-1:]

    def _set_clocks(self) -> float:
        """Stamp all drafts like the newest. Returns the time offset that frames should move towards."""
        window, imu = self._window, whole_imu(self._window.drafts)
        drafts, offset_s = window.drafts, window.drafts[-1].offset_s
        if any(draft.offset_s != offset_s for draft in drafts):
            restamp(drafts, [offset_s] * len(drafts), imu)
            if drafts[0].stamp_ns < imu["stamp_ns"][0] - _ON_TIME_S * 1e9:
                self._forget_first(drafts[1].at_rest)
        return self._offset_search.offset_s(imu, window.offset_s)

    def _repeats_the_last(self) -> bool:
        """A false minimum is as sure of its scale as the true one, but seldom comes twice alike."""
        last, self._path_m = self._path_m, {d: d.state[POSITION] for d in self._window.drafts}
        if len(shared := [draft for draft in last if draft in self._path_m]) < 2:
            return False
        before, now = (
            np.linalg.norm(np.std([path[s] for s in shared], axis=0)) for path in (last, self._path_m)
        )
        return bool(abs(now - before) < 3 * self._scale_sigma * now)
