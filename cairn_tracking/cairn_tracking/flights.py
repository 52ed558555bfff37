"""The flights of a scan: one for each battery, recording or restart of tracking.

Each is stored on its own clock, and those may overlap or run backwards. Loops and finishing work on one
timeline instead, on which each flight begins a day after the one before has ended.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cairn_core.records import Keyframe, KeyframePoses, Leg
from cairn_core.scan import Scan
from cairn_core.scan_file import FILE_NAME, damaged

APART_NS = 86_400 * 10**9


class Flight(NamedTuple):
    keyframes: range
    progress: dict  # tracking's note, as that flight left it

    @property
    def shift_ns(self) -> int:
        """From its clock to the timeline."""
        return self.progress.get("shift_ns", 0)


def flights_of(scan: Scan) -> list[Flight]:
    """Those with a keyframe. The note runs ahead of the rows if the card was full, or the link behind."""
    newest, count = scan.note("tracking"), scan.keyframe_count()
    notes = [*newest.pop("earlier", []), newest]
    firsts = [min(note.get("first_keyframe", 0), count) for note in notes]
    flights = map(Flight, map(range, firsts, [*firsts[1:], count]), notes)
    return [flight for flight in flights if flight.keyframes]


def on_timeline(keyframe: Keyframe, leg: Leg, shift_ns: int) -> tuple[Keyframe, Leg]:
    if not shift_ns:
        return keyframe, leg
    tables: dict = {name: getattr(leg, name).copy() for name in ("frames", "imu", "gnss", "pressure")}
    for table in tables.values():
        table["stamp_ns"] += shift_ns
    return replace(keyframe, stamp_ns=keyframe.stamp_ns + shift_ns), replace(leg, **tables)


def timeline(scan: Scan, poses: KeyframePoses) -> Iterator[tuple[Keyframe, Leg]]:
    """Those that the poses list, with their velocities in that `map`."""
    shifts_ns = [flight.shift_ns for flight in flights_of(scan) for _ in flight.keyframes]
    inertial = scan.rig().has_imu and not scan.note("tracking")["outside_poses"]
    stretch, before_ns = -1, 0
    for index, leg in enumerate(scan.legs(poses)):
        keyframe = scan.keyframe(index)
        backwards = keyframe.key.segment == stretch and keyframe.stamp_ns < before_ns
        if inertial and (backwards or not len(leg.imu)):
            raise damaged(scan.folder / FILE_NAME, f"no IMU sample leads up to keyframe {index}")
        stretch, before_ns = keyframe.key.segment, keyframe.stamp_ns
        yield on_timeline(keyframe, leg, shifts_ns[index])


def split(stamps_ns: np.ndarray) -> list[np.ndarray]:
    """The rows of each flight, among ascending stamps of the timeline."""
    return np.split(np.arange(len(stamps_ns)), 1 + np.flatnonzero(np.diff(stamps_ns) > APART_NS // 2))


def during(samples: np.ndarray, stamps_ns: np.ndarray) -> np.ndarray:
    """The samples of the flight that those stamps belong to."""
    return samples[np.abs(samples["stamp_ns"] - stamps_ns[0]) < APART_NS // 2]
