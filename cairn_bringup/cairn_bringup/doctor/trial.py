"""Tracking itself, tried on the first seconds of motion. It meets what no single check looks for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cairn_bringup.recordings.source import Sample
from cairn_core.calibration_checks import check_image_size
from cairn_core.depth_images import DepthTally
from cairn_core.errors import InputError
from cairn_core.measurements import Measurement, Shot
from cairn_core.rig import Rig
from cairn_tracking.checkup.findings import OK, PROBLEM, UNCHECKED, Finding
from cairn_tracking.plausibility import DISAGREE
from cairn_tracking.rest import is_pushed
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.tracker import Tracker

_LEAD_NS, _PATIENCE_NS = 2_000_000_000, 10_000_000_000


def try_tracking(samples: Iterable[Sample], imu: np.ndarray, rig: Rig, settings: TrackingSettings) -> Finding:
    """`imu` is usable, and may be empty."""
    try:
        tracker = Tracker(rig, settings)
    except InputError as error:
        return Finding(PROBLEM, "Tracking", str(error))
    for measurement in _first_motion(samples, _first_push_ns(imu), rig):
        tracker.feed(measurement)
        if _settles(tracker):
            break
    else:
        tracker.close()
        _settles(tracker)
    if fault := tracker.inspector.fault:
        return Finding(PROBLEM, "Tracking", fault)
    if tracker.flown:
        return Finding(OK, "Tracking", "It starts, and knows the scale.")
    if DISAGREE in tracker.advice:
        return Finding(PROBLEM, "Tracking", tracker.advice)
    return Finding(UNCHECKED, "Tracking", f"It did not start. {tracker.advice}")


def _settles(tracker: Tracker) -> bool:
    """Runs the check that is due, if any. Returns whether there is no more to learn."""
    if check := tracker.take_check():
        tracker.accept(check())
        return bool(tracker.inspector.fault) or tracker.state == "tracking"
    return False


def _first_motion(samples: Iterable[Sample], pushed_ns: int | None, rig: Rig) -> Iterator[Measurement]:
    tally = DepthTally()
    for sample in samples:
        stamp_ns = sample.stamp_ns + round(rig.time_offset_s * 1e9) * isinstance(sample, Shot)
        if not isinstance(sample, Shot):
            if pushed_ns is None or stamp_ns > pushed_ns - _LEAD_NS:
                yield sample
            continue
        pushed_ns = stamp_ns if pushed_ns is None else pushed_ns
        if stamp_ns > pushed_ns + _PATIENCE_NS:
            return
        if stamp_ns > pushed_ns - _LEAD_NS:
            with suppress(InputError):
                check_image_size(frame := sample.decode(), rig.camera)
                yield replace(frame, depth=tally.take(sample.depth))


def _first_push_ns(imu: np.ndarray) -> int | None:
    """A rig may wait on the ground for minutes."""
    stamps_ns = imu["stamp_ns"]
    seconds = np.split(imu, np.flatnonzero(np.diff((stamps_ns - stamps_ns[:1]) // 10**9)) + 1)
    return next((int(second["stamp_ns"][0]) for second in seconds if is_pushed(second)), None)
