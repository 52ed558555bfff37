"""`scan.db`: all that a flight leaves behind, in one SQLite file. See docs/formats.md.

Tracking and fusion write to it from their own processes. Each method is one transaction, so the file is whole
at every moment. A Scan belongs to the thread that opened it.
"""

import base64
import dataclasses
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from cairn_core import scan_rows as rows
from cairn_core.errors import InputError
from cairn_core.geometry import row_from_pose
from cairn_core.records import Keyframe, KeyframePoses, Leg, MapUpdate, Submap
from cairn_core.rig import Rig
from cairn_core.scan_file import FILE_NAME, damaged, open_database, unusable
from cairn_core.scan_notes import noted_rig, parsed, rig_note
from cairn_core.settings import Settings, configure

# Finishing writes beside what was flown, never over it, so it can be interrupted and run again.
# Refining replaces the `final` submaps, and keeps those that it started from as `fused`.
Edition = Literal["landed", "final", "fused"]
DepthKind = Literal["survey", "prediction"]  # by stereo, and by the network


class Scan:
    def __init__(self, folder: Path, create: bool = False):
        """Open the folder's scan. With `create`, make an empty one if there is none."""
        self.folder, self._db = folder, open_database(folder, create)
        self._stored = KeyframePoses.empty()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise unusable(self.folder / FILE_NAME, error) from error

    def close(self) -> None:
        self._db.close()

    def snapshot(self) -> None:
        """From here until `set_final` or `set_refined`, read the scan as it is now, whatever is added."""
        self._db.execute("BEGIN")

    @contextmanager
    def reading(self) -> Iterator[int]:
        """Within this the scan stands still. Yields a number that changes whenever another has written."""
        self.snapshot()
        try:
            yield self._value("PRAGMA data_version")
        finally:
            self._db.rollback()

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Nobody else writes between reading a note within this and setting it."""
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def set_note(self, name: str, value: Any) -> None:
        with self._db:
            self._put_note(name, value)

    def set_rig(self, rig: Rig) -> None:
        self.set_note("rig", rig_note(rig))

    def set_tail(self, keyframe: int, frames: np.ndarray) -> None:
        self.set_note("tail", (keyframe, base64.b64encode(frames.tobytes()).decode()))

    def append(self, keyframes: Sequence[tuple[Keyframe, Leg]], poses: KeyframePoses, progress: dict) -> None:
        """Tracking's step: new keyframes, the poses that moved, and the note `tracking`."""
        known = len(self._stored)
        moved = np.ones(len(poses), bool)
        moved[:known] = (poses.map_from_camera[:known] != self._stored.map_from_camera).any(axis=(1, 2))
        moved[:known] |= poses.segments[:known] != self._stored.segments
        with self._db:
            for keyframe, leg in keyframes:
                index = keyframe.key.keyframe
                leg_row = rows.leg_row(index, leg, poses.map_from_camera[index])
                self._db.execute("INSERT INTO keyframes VALUES (?,?,?,?,?,?,?)", rows.keyframe_row(keyframe))
                self._db.execute("INSERT INTO legs VALUES (?,?,?,?,?,?,?,?)", leg_row)
            if keyframes and (mask := keyframes[-1][0].mask) != self.mask():
                self._put_note("mask", base64.b64encode(mask).decode())
            self._put_poses("landed", poses, np.flatnonzero(moved))
            self._put_note("tracking", progress)
            self._put_note("final", None)  # whatever was finished no longer covers the flight
        self._stored = poses

    def update_map(self, update: MapUpdate) -> None:
        """Fusion's step."""
        with self._db:
            self._put_submaps("landed", update.changed)
            gone = [(keyframe,) for keyframe in update.removed]
            self._db.executemany("DELETE FROM submaps WHERE edition = 'landed' AND keyframe = ?", gone)
            self._put_note("fusion", {"newest": update.newest.keyframe, "samples": update.samples})

    def put_depth(self, kind: DepthKind, keyframe: int, packed: bytes) -> None:
        """Depth's step: what spares finishing the work of measuring the keyframe again."""
        with self._db:
            self._db.execute("REPLACE INTO depths VALUES (?,?,?)", (kind, int(keyframe), packed))

    def set_final(self, poses: KeyframePoses, submaps: Iterable[Submap], summary: dict) -> None:
        """Finishing's step. The summary becomes the note `final`, whose presence marks a finished scan."""
        self._db.rollback()  # ends any snapshot
        with self.editing():
            if self.keyframe_count() != len(poses):
                raise InputError(
                    f"The scan in {self.folder} is still being flown. Stop or pause it, then finish it."
                )
            self._db.execute("DELETE FROM submaps WHERE edition IN ('final', 'fused')")
            self._put_poses("final", poses, np.arange(len(poses)))
            self._put_submaps("final", submaps)
            self._put_note("final", summary)

    def set_refined(self, submaps: Iterable[Submap], began_with: dict, surfels: int) -> None:
        """Refining's step. `began_with` is the note `final` as it was read then."""
        self._db.rollback()  # ends any snapshot
        with self.editing():
            if self.note("final") != began_with:
                raise InputError(
                    f"The scan in {self.folder} changed meanwhile. Let its flight end, then refine it again."
                )
            if not self.is_refined():
                self._db.execute("UPDATE submaps SET edition = 'fused' WHERE edition = 'final'")
            self._db.execute("DELETE FROM submaps WHERE edition = 'final'")
            self._put_submaps("final", submaps)
            self._put_note("final", began_with | {"surfels": surfels})

    def note(self, name: str, default: Any = None) -> Any:
        with self._checking(f"the note {name}"):
            text = self._note_text(name)
            note = default if text is None else parsed(name, text)
            if name == "fusion" and text and note["newest"] >= self.keyframe_count():
                raise ValueError("it names a keyframe that is not there")
            return note

    def rig(self) -> Rig:
        with self._checking("the note rig"):
            return _parsed_rig(self._note_text("rig"))

    def settings(self, kind: type[Settings], stage: str) -> Settings:
        """Those that the stage flew with, as far as this release has them."""
        known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
        stored = {name: value for name, value in self.note(f"settings.{stage}", {}).items() if name in known}
        with self._checking(f"the note settings.{stage}"):
            return configure(kind, stage, stored)

    def mask(self) -> bytes:
        """The newest keyframe's. It serves the earlier ones too, taken before the airframe was found."""
        with self._checking("the note mask"):
            return _parsed_mask(self._note_text("mask") or '""')

    def tail(self) -> np.ndarray:
        """FRAME_POSEs since the last keyframe, relative to its body, if the flight was cut off in a hover."""
        keyframe, packed = self.note("tail", (None, ""))
        with self._checking("the note tail"):
            return rows.frames_of(base64.b64decode(packed if keyframe == self.keyframe_count() - 1 else ""))

    def keyframe_count(self) -> int:
        return self._value("SELECT count(*) FROM keyframes")

    def keyframe(self, index: int) -> Keyframe:
        camera, mask = self.rig().camera, self.mask()
        row = self._db.execute("SELECT * FROM keyframes WHERE keyframe = ?", (int(index),)).fetchone()
        with self._checking(f"keyframe {index}"):
            return rows.keyframe_of(row, camera, mask)

    def legs(self, poses: KeyframePoses | None = None, first: int = 0) -> Iterator[Leg]:
        """One for each keyframe, in order. Velocities are in the `map` of `poses`, or of the landed ones."""
        cameras = (poses or self.poses("landed")).map_from_camera
        query = "SELECT * FROM legs WHERE keyframe >= ? AND keyframe < ? ORDER BY keyframe"
        for index, row in enumerate(self._db.execute(query, (first, len(cameras))), first):
            with self._checking(f"leg {index}"):
                leg = rows.leg_of(row, cameras[index])
            yield leg

    def poses(self, edition: Edition) -> KeyframePoses:
        query = (
            "SELECT keyframe, scan, poses.segment, map_from_camera FROM poses JOIN keyframes USING (keyframe)"
            " WHERE edition = ? ORDER BY keyframe"
        )
        with self._checking(f"the {edition} poses"):
            return rows.poses_of(self._db.execute(query, (edition,)).fetchall())

    def submaps(self, edition: Edition) -> Iterator[Submap]:
        query = "SELECT keyframe, scan, segment, surfels FROM submaps WHERE edition = ? ORDER BY keyframe"
        with self._checking(f"the {edition} map"):
            yield from map(rows.submap_of, self._db.execute(query, (edition,)))

    def fused_submaps(self) -> list[Submap]:
        """The finished map as fusion made it, whether or not it has been refined since."""
        return list(self.submaps("fused" if self.is_refined() else "final"))

    def is_refined(self) -> bool:
        return bool(self._value("SELECT count(*) FROM submaps WHERE edition = 'fused'"))

    def depth(self, kind: DepthKind, keyframe: int) -> bytes | None:
        query = "SELECT CAST(packed AS BLOB) FROM depths WHERE kind = ? AND keyframe = ?"
        return self._value(query, kind, int(keyframe))

    def measured_count(self) -> int:
        """The keyframes that depth had passed when it last stored something, or fusion did."""
        query = "SELECT coalesce(max(keyframe), -1) FROM depths WHERE kind = 'survey' AND keyframe < ?"
        surveyed = self._value(query, self.keyframe_count())
        return max(surveyed, self.note("fusion", {"newest": -1})["newest"]) + 1

    @contextmanager
    def _checking(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, OverflowError, RecursionError, InputError) as error:
            raise damaged(self.folder / FILE_NAME, f"{what} cannot be read ({str(error)[:120]})") from error

    def _value(self, query: str, *arguments: object) -> Any:
        row = self._db.execute(query, arguments).fetchone()
        return None if row is None else row[0]

    def _note_text(self, name: str) -> Any:
        return self._value("SELECT CAST(json AS TEXT) FROM notes WHERE name = ?", name)

    def _put_note(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?,?)", (name, json.dumps(value)))

    def _put_poses(self, edition: Edition, poses: KeyframePoses, keyframes: np.ndarray) -> None:
        blobs = map(bytes, row_from_pose(poses.map_from_camera[keyframes]))
        values = zip(repeat(edition), keyframes.tolist(), poses.segments[keyframes].tolist(), blobs)
        self._db.executemany("REPLACE INTO poses VALUES (?,?,?,?)", values)

    def _put_submaps(self, edition: Edition, submaps: Iterable[Submap]) -> None:
        values = ((edition, *rows.submap_row(submap)) for submap in submaps)
        self._db.executemany("REPLACE INTO submaps VALUES (?,?,?,?,?)", values)


@lru_cache(maxsize=1)  # every keyframe comes with both
def _parsed_rig(text: str) -> Rig:
    return noted_rig(parsed("rig", text))


@lru_cache(maxsize=1)
def _parsed_mask(text: str) -> bytes:
    return rows.mask_of(base64.b64decode(parsed("mask", text)))
