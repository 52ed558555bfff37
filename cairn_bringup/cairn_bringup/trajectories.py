"""A run's trajectory files. TUM's tools want stamps that ascend, whatever the flights' clocks did."""

from pathlib import Path

import numpy as np

from cairn_bringup import run_folder as files
from cairn_core.files import replacing
from cairn_core.geometry import Pose, pose_from_row
from cairn_core.scan import Scan
from cairn_core.tum import write_poses
from cairn_tracking import trajectory
from cairn_tracking.flights import flights_of
from cairn_tracking.whole_flight import AdjustedFlight, as_landed, stretches

_SHIFT_STEP_NS = 1000 * 10**9  # round, so that a flight's own stamps can be read off the shifted ones
_TOUCHING_NS = 300_000_000  # two parts of one recording may overlap by the time offset's error


def write_trajectories(scan: Scan, final: AdjustedFlight) -> tuple[int, list[int]]:
    """Returns the number of frames that have a pose, and what was added to each flight's stamps."""
    frames, unbroken, shifts_ns = [leg.frames.copy() for leg in scan.legs()], stretches(scan), []
    taken_ns = np.empty((0, 2), np.int64)
    for flight in flights_of(scan):
        legs = [frames[index] for index in flight.keyframes]
        spans_ns = _spans(legs, unbroken[flight.keyframes])
        shifts_ns.append(_shift_ns(spans_ns, taken_ns))
        taken_ns = np.concatenate([taken_ns, spans_ns + shifts_ns[-1]])
        for leg in legs:
            leg["stamp_ns"] += shifts_ns[-1]
    tail = scan.tail().copy()
    tail["stamp_ns"] += shifts_ns[-1]
    for flown, within in ((final, ""), (as_landed(scan), files.LANDED)):
        for segment, folder in files.segment_folders(scan.folder, flown.poses).items():
            members = np.flatnonzero(flown.poses.segments == segment)
            legs = [frames[index] for index in members]
            bodies, stretch = flown.map_from_body[members], unbroken[members]
            if len(tail) and members[-1] == len(frames) - 1:  # as one more leg, which ends where it says
                end = bodies[-1] @ pose_from_row(tail["previous_from_body"][-1])
                legs, bodies, stretch = (
                    [*legs, tail],
                    np.array([*bodies, end]),
                    np.append(stretch, stretch[-1]),
                )
            revised = trajectory.revised(legs, bodies, stretch)
            _write(folder / within / files.TRAJECTORY, *revised)
            if flown is final:
                _write(folder / files.LIVE_TRAJECTORY, *trajectory.as_published(legs))
    return sum(map(len, frames)), shifts_ns


def _spans(legs: list[np.ndarray], unbroken: np.ndarray) -> np.ndarray:
    """(N, 2): the first and last stamp of each stretch."""
    ends_ns = np.array([leg["stamp_ns"][[0, -1]] for leg in legs])
    return np.array([ends_ns[unbroken == stretch].ravel()[[0, -1]] for stretch in np.unique(unbroken)])


def _shift_ns(spans_ns: np.ndarray, taken_ns: np.ndarray) -> int:
    """None unless the flight overlaps an earlier one; else it goes after them all."""
    shared_ns = np.minimum(spans_ns[:, 1:], taken_ns[:, 1]) - np.maximum(spans_ns[:, :1], taken_ns[:, 0])
    if not (shared_ns > _TOUCHING_NS).any():
        return 0
    return (int(taken_ns.max() - spans_ns.min()) // _SHIFT_STEP_NS + 1) * _SHIFT_STEP_NS


def _write(path: Path, stamps_ns: np.ndarray, poses: Pose) -> None:
    stamps_ns, rows = np.unique(stamps_ns, return_index=True)
    with replacing(path) as partial:
        write_poses(partial, stamps_ns, poses[rows])
