"""The points that were picked on a finished scan, and the distances that were taped between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_core.scan_file import is_read_only
from cairn_core.tapes import Tape, doubt, hang, read_tapes, taped_scale, typed_length_m, write_tapes

_CSV_HEADER = "name,map_x,map_y,map_z,projector_x,projector_y"
_LEAST_M = 0.05
_REMOVED = "That point has been removed. Pick it again."

Points = dict[str, tuple[int, list[float]]]  # by name: a keyframe, and a place in its camera's frame


class Measures:
    """Both hang from keyframes, and are kept in the scan alone, which other views may be changing too.

    Those outside the main segment are in another frame, so they are kept but not listed.
    """

    def __init__(self, folder: Path, poses: KeyframePoses):
        self._folder, self._poses, self._writable = folder, poses, not is_read_only(folder)
        self._unkept: Points | None = None  # of a read-only scan, once they have been changed
        self.listing()  # damaged notes are refused before anything is served

    def listing(self) -> dict:
        with Scan(self._folder) as scan:
            places_m, tapes = self._places_m(scan), self._listed(read_tapes(scan))
        scale = taped_scale(tapes, self._poses)
        return {
            "writable": self._writable,
            "scale": scale,
            "points": [{"name": name, "map_m": place_m.tolist()} for name, place_m in places_m.items()],
            "tapes": [
                {
                    "ends_map_m": tape.ends_map_m(self._poses).tolist(),
                    "taped_m": tape.taped_m,
                    "miss_m": scale * tape.mapped_m(self._poses) - tape.taped_m,
                }
                for tape in tapes
            ],
        }

    def csv(self) -> str:
        """As `cairn projector` reads it. The names are numbers."""
        points = self.listing()["points"]
        rows = ("{},{:.4f},{:.4f},{:.4f},,".format(point["name"], *point["map_m"]) for point in points)
        return "\n".join([_CSV_HEADER, *rows, ""])

    def put_point(self, place_map_m: np.ndarray, name: str = "") -> None:
        """Moves the point of that name, or adds one."""
        with self._changing_points() as points:
            if name and name not in points:
                raise InputError(_REMOVED)
            points[name or str(max(map(int, points), default=0) + 1)] = hang(place_map_m, self._poses)

    def remove_point(self, name: str) -> None:
        with self._changing_points() as points:
            points.pop(name, None)

    def add_tape(self, names: list[str], typed: str, sure: bool) -> str:
        """Returns a question instead, if the length is implausible and the user is not `sure`."""
        with self._editing() as scan:
            places_m, tapes = self._places_m(scan), read_tapes(scan)
            if not places_m.keys() >= set(names):
                raise InputError(_REMOVED)
            ends_m, listed = np.array([places_m[name] for name in names]), self._listed(tapes)
            if len(ends_m) != 2 or np.linalg.norm(ends_m[1] - ends_m[0]) < _LEAST_M:
                raise InputError("A tape needs two points that lie apart. Choose another.")
            tape = Tape.between(ends_m, typed_length_m(typed), self._poses)
            mapped_m = taped_scale(listed, self._poses) * tape.mapped_m(self._poses)
            if not sure and (question := doubt(tape.taped_m, mapped_m, sets_scale=not listed)):
                return question
            write_tapes(scan, [*tapes, tape])
        return ""

    def remove_tape(self, index: int, taped_m: float) -> None:
        """The length guards against a list that has changed meanwhile."""
        with self._editing() as scan:
            listed = self._listed(tapes := read_tapes(scan))
            if 0 <= index < len(listed) and listed[index].taped_m == taped_m:
                write_tapes(scan, [tape for tape in tapes if tape is not listed[index]])

    def _listed(self, tapes: list[Tape]) -> list[Tape]:
        return [tape for tape in tapes if tape.is_on_main(self._poses)]

    def _points(self, scan: Scan) -> Points:
        return scan.note("points", {}) if self._unkept is None else self._unkept

    def _places_m(self, scan: Scan) -> dict[str, np.ndarray]:
        poses, main = self._poses, self._poses.main_segment()
        return {
            name: transform_points(poses.map_from_camera[keyframe], np.array(place_camera_m))
            for name, (keyframe, place_camera_m) in self._points(scan).items()
            if poses.lists(keyframe, main)
        }

    @contextmanager
    def _editing(self) -> Iterator[Scan]:
        if not self._writable:
            raise InputError("This scan is read-only. Copy its folder, and view the copy to tape it.")
        with Scan(self._folder) as scan, scan.editing():
            yield scan

    @contextmanager
    def _changing_points(self) -> Iterator[Points]:
        with self._editing() if self._writable else Scan(self._folder) as scan:
            yield (points := self._points(scan))
            if self._writable:
                scan.set_note("points", points)
            else:
                self._unkept = points
