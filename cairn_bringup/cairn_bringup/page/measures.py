"""The points that were picked on a finished scan, and the distances that were taped between them."""

import os
from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_core.records import KeyframePoses
from cairn_core.scan import FILE_NAME, Scan
from cairn_core.tapes import Tape, doubt, hang, read_tapes, taped_scale, typed_length_m, write_tapes

_CSV_HEADER = "name,map_x,map_y,map_z,projector_x,projector_y"
_LEAST_M = 0.05


def is_writable(folder: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (folder, folder / FILE_NAME))


class Measures:
    """Both are kept in the scan, and hang from keyframes. A read-only scan's points are not kept.

    Those outside the main segment are in another frame, so they are kept but not listed.
    """

    def __init__(self, folder: Path, poses: KeyframePoses):
        self._folder, self._poses, self._writable = folder, poses, is_writable(folder)
        with Scan(folder) as scan:
            self._points: dict[str, tuple[int, list[float]]] = scan.note("points", {})

    def listing(self) -> dict:
        with Scan(self._folder) as scan:
            tapes = self._listed(read_tapes(scan))
        scale = taped_scale(tapes, self._poses)
        return {
            "writable": self._writable,
            "scale": scale,
            "points": [{"name": name, "map_m": self._place_m(name).tolist()} for name in self._names()],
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
        """As `cairn projector` reads it."""
        rows = ("{},{:.4f},{:.4f},{:.4f},,".format(name, *self._place_m(name)) for name in self._names())
        return "\n".join([_CSV_HEADER, *rows, ""])

    def put_point(self, place_map_m: np.ndarray, name: str = "") -> None:
        """Moves the point of that name, or adds one."""
        if name:
            self._place_m(name)
        name = name or str(max(map(int, self._points), default=0) + 1)
        self._keep(self._points | {name: hang(place_map_m, self._poses)})

    def remove_point(self, name: str) -> None:
        self._keep({other: point for other, point in self._points.items() if other != name})

    def add_tape(self, names: list[str], typed: str, sure: bool) -> str:
        """Returns a question instead, if the length is implausible and the user is not `sure`."""
        if not self._writable:
            raise InputError("This scan is read-only. Copy its folder, and view the copy to tape it.")
        ends_m = np.array([self._place_m(name) for name in names])
        if len(ends_m) != 2 or np.linalg.norm(ends_m[1] - ends_m[0]) < _LEAST_M:
            raise InputError("A tape needs two points that lie apart. Choose another.")
        tape = Tape.between(ends_m, typed_length_m(typed), self._poses)
        with Scan(self._folder) as scan:
            listed = self._listed(tapes := read_tapes(scan))
            mapped_m = taped_scale(listed, self._poses) * tape.mapped_m(self._poses)
            if not sure and (question := doubt(tape.taped_m, mapped_m, sets_scale=not listed)):
                return question
            write_tapes(scan, [*tapes, tape])
        return ""

    def remove_tape(self, index: int, taped_m: float) -> None:
        """The length guards against a list that has changed meanwhile."""
        with Scan(self._folder) as scan:
            listed = self._listed(tapes := read_tapes(scan))
            if 0 <= index < len(listed) and listed[index].taped_m == taped_m:
                write_tapes(scan, [tape for tape in tapes if tape is not listed[index]])

    def _listed(self, tapes: list[Tape]) -> list[Tape]:
        return [tape for tape in tapes if tape.is_on_main(self._poses)]

    def _names(self) -> list[str]:
        main = self._poses.main_segment()
        return [name for name, (keyframe, _) in self._points.items() if self._poses.lists(keyframe, main)]

    def _place_m(self, name: str) -> np.ndarray:
        if name not in self._points:
            raise InputError("That point has been removed. Pick it again.")
        keyframe, place_camera_m = self._points[name]
        return transform_points(self._poses.map_from_camera[keyframe], np.array(place_camera_m))

    def _keep(self, points: dict[str, tuple[int, list[float]]]) -> None:
        if self._writable:
            with Scan(self._folder) as scan:
                scan.set_note("points", points)
        self._points = points
