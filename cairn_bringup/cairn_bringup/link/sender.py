"""The drone's side of the copy: given what the laptop holds, the next piece of the stored scan."""

from itertools import islice
from pathlib import Path

import numpy as np

from cairn_bringup.link import wire
from cairn_core.geometry import row_from_pose
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_core.scan_folders import written_scans

_KEYFRAMES_AT_ONCE = 3
# A pose that has moved less is not sent again until the flight is closed.
_STILL_M, _STILL_RAD = 1e-3, 1e-4
# The rest are the laptop's own to write, or of no use there.
_NOTES = (
    "scan",
    "rig",
    "mask",
    "tracking",
    "runs",
    "launch",
    "settings.tracking",
    "settings.reading",
    "cpu_s.tracking",
)


class Sender:
    def __init__(self, out: Path, coding: wire.Coding = wire.PHOTO):
        self.behind = 0  # the stored keyframes that the laptop lacked when it asked
        self.level = False  # it holds all, and the flight is closed
        self._out, self._coding = out, coding
        self._numbers: dict[Path, int] = {}
        self._scan: Scan | None = None
        self._version = -1
        self._poses = KeyframePoses.empty()
        self._notes: dict = {}
        self.forget()

    @property
    def copying(self) -> bool:
        return self._scan is not None

    def forget(self) -> None:
        """What was sent may not have arrived, so poses and notes are sent whole."""
        self._sent_table = np.empty((0, 4, 4))
        self._sent_segments = np.empty(0, np.int32)
        self._sent_notes: dict = {}
        self._sent_end = False

    def answer(self, held: dict, closed: tuple[int, int] | None) -> dict:
        """`closed` is the scan and length of tracking's table, if no keyframe follows it for now."""
        folders, self.level = self._folders(), False
        numbers = list(folders)
        if held["scan"] not in folders:
            return {"turn_to": numbers[-1]} if numbers else {}
        scan, later = self._open(folders[held["scan"]]), numbers[numbers.index(held["scan"]) + 1 :]
        with scan.reading() as version:
            if version != self._version:
                self._version, self._poses = version, scan.poses("landed")
                self._notes = {name: note for name in _NOTES if (note := scan.note(name)) is not None}
            first, count = held["keyframes"], len(self._poses)
            if first > count or (first and scan.keyframe(first - 1).stamp_ns != held["stamp_ns"]):
                return {"unlike": True}
            legs = list(islice(scan.legs(self._poses, first), _KEYFRAMES_AT_ONCE))
            keyframes = [scan.keyframe(first + index) for index in range(len(legs))]
        ended = first + len(legs) == count and bool(later or closed == (held["scan"], count))
        news = {
            "keyframes": [wire.pack_keyframe(keyframe, self._coding) for keyframe in keyframes],
            "legs": [wire.pack_leg(leg) for leg in legs],
            "poses": self._moved(first + len(legs), exactly=ended),
            "notes": self._changed_notes(),
            "closed": ended,
            "stored": count,
        }
        self.behind, self.level = count - first, ended and self._sent_end and not (later or news["poses"])
        self._sent_end = ended
        return news | {"turn_to": later[0]} if ended and later else news

    def close(self) -> None:
        if self._scan:
            self._scan.close()
        self._scan, self._version = None, -1

    def _folders(self) -> dict[int, Path]:
        """By their scans' numbers, oldest first."""
        for folder in written_scans(self._out):
            if folder not in self._numbers:
                with Scan(folder) as scan:
                    if scan.keyframe_count():
                        self._numbers[folder] = scan.note("scan")
        return {number: folder for folder, number in self._numbers.items()}

    def _open(self, folder: Path) -> Scan:
        if not (self._scan and self._scan.folder == folder):
            self.close()
            self.forget()
            self._scan = Scan(folder)
        return self._scan

    def _moved(self, count: int, exactly: bool) -> dict | None:
        table, segments = self._poses.map_from_camera[:count].copy(), self._poses.segments[:count]
        known, moved = len(self._sent_table), np.ones(count, bool)
        change = np.abs(table[:known, :3] - self._sent_table[:, :3])
        limits = 0 if exactly else np.array([_STILL_RAD] * 3 + [_STILL_M])
        moved[:known] = (change > limits).any(axis=(1, 2)) | (segments[:known] != self._sent_segments)
        table[~moved] = self._sent_table[~moved[:known]]
        self._sent_table, self._sent_segments = table, segments
        if not moved.any():
            return None
        rows = row_from_pose(table[moved]).T
        return {"moved": moved.tobytes(), "segments": segments[moved].tobytes(), "rows": wire.planes(rows)}

    def _changed_notes(self) -> dict:
        changed = {name: note for name, note in self._notes.items() if self._sent_notes.get(name) != note}
        self._sent_notes = self._notes
        return changed
