"""The parts of a recording that a scan holds already."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cairn_bringup.recordings.recording import Recording
from cairn_core.errors import InputError
from cairn_core.measurements import Frame, Measurement
from cairn_core.scan import Scan
from cairn_tracking.flights import flights_of

NOTHING_NEW = "The scan in {} holds this recording already, so nothing was added."
_SAME_NS = 1_000_000
_TRIES = 3  # photos for each flight


def held_spans(recording: Recording, folder: Path) -> list[tuple[int, int]]:
    """On the camera's clock: of each flight that has one of the recording's photos, at the same stamp."""
    with Scan(folder) as scan:
        return _held(recording, scan)


def _held(recording: Recording, scan: Scan) -> list[tuple[int, int]]:
    stamps_ns = np.array([leg.frames["stamp_ns"][-1] - round(leg.time_offset_s * 1e9) for leg in scan.legs()])
    flights = flights_of(scan)
    owners = np.repeat(np.arange(len(flights)), [len(flight.keyframes) for flight in flights])
    tries, held = np.full(len(flights), _TRIES), []
    for shot in recording.shots():
        for index in np.flatnonzero((np.abs(stamps_ns - shot.stamp_ns) < _SAME_NS) & (tries[owners] > 0)):
            flight = flights[owners[index]]
            tries[owners[index]] -= 1
            try:
                same = shot.decode().photo() == scan.keyframe(int(index)).photo
            except InputError:
                same = False
            if same:
                tries[owners[index]] = 0
                began_ns = flight.progress.get("began_ns", stamps_ns[flight.keyframes[0]])
                held.append((began_ns - _SAME_NS, stamps_ns[flight.keyframes[-1]] + _SAME_NS))
        if not tries.any():
            break
    return held


def within(spans: list[tuple[int, int]], stamp_ns: int) -> bool:
    return any(began_ns < stamp_ns < ended_ns for began_ns, ended_ns in spans)


def without(measurements: Iterable[Measurement], spans: list[tuple[int, int]]) -> Iterator[Measurement]:
    """Only frames are left out: the first one after a span needs the samples from before it."""
    for measurement in measurements:
        if not (isinstance(measurement, Frame) and within(spans, measurement.stamp_ns)):
            yield measurement
