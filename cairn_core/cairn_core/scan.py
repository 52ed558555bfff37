"""`scan.db`: all that a flight leaves behind, in one SQLite file. See docs/formats.md.

Tracking and fusion write to it from their own processes. Each method is one transaction, so the file is whole
at every moment. A Scan belongs to the thread that opened it.
"""

import base64
import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.files import make_folder
from cairn_core.geometry import pose_from_row, row_from_pose
from cairn_core.measurements import GNSS, IMU, PRESSURE
from cairn_core.records import (
    FRAME_POSE,
    OBSERVATION,
    SURFEL,
    Key,
    Keyframe,
    KeyframePoses,
    Leg,
    MapUpdate,
    Submap,
)
from cairn_core.rig import ImuNoise, Rig

FILE_NAME = "scan.db"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"CRN0")

# Finishing writes beside what was flown, never over it, so it can be interrupted and run again.
# Refining replaces the `final` submaps, and keeps those that it started from as `fused`.
Edition = Literal["landed", "final", "fused"]
DepthKind = Literal["survey", "prediction"]  # by stereo, and by the network

_SCHEMA = f"""
BEGIN IMMEDIATE;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS keyframes (
    keyframe INTEGER PRIMARY KEY, scan INTEGER, segment INTEGER, stamp_ns INTEGER, observations BLOB,
    photo BLOB, depth BLOB);
CREATE TABLE IF NOT EXISTS legs (
    keyframe INTEGER PRIMARY KEY, frames BLOB, imu BLOB, gnss BLOB, pressure BLOB, motion BLOB,
    time_offset_s REAL, at_rest INTEGER);
CREATE TABLE IF NOT EXISTS poses (
    edition TEXT, keyframe INTEGER, segment INTEGER, map_from_camera BLOB, PRIMARY KEY (edition, keyframe));
CREATE TABLE IF NOT EXISTS submaps (
    edition TEXT, keyframe INTEGER, scan INTEGER, segment INTEGER, surfels BLOB,
    PRIMARY KEY (edition, keyframe));
CREATE TABLE IF NOT EXISTS depths (kind TEXT, keyframe INTEGER, packed BLOB, PRIMARY KEY (kind, keyframe));
COMMIT;
"""


def holds_scan(folder: Path) -> bool:
    """False also if power or space failed before a first keyframe was stored. Any doubt counts as a scan."""
    if not (path := folder / FILE_NAME).exists():
        return False
    try:
        with closing(_connect(path)) as db:
            tables = db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
            return bool(tables and db.execute("SELECT 1 FROM keyframes LIMIT 1").fetchone())
    except sqlite3.DatabaseError:
        return True


def check_free(folder: Path, option: str, overwrite: bool | None = None) -> None:
    """Refuse a folder for a new scan before any work is done. `overwrite` is None where it is not offered."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(
            f"Cannot write to {folder}: {existing} is no writable folder. Choose another with {option}."
        )
    if holds_scan(folder) and not overwrite:
        otherwise = "" if overwrite is None else ", or add --overwrite"
        raise InputError(f"{folder} already holds a scan. Choose another folder with {option}{otherwise}.")


class Scan:
    def __init__(self, folder: Path, create: bool = False):
        """Open the folder's scan. With `create`, make an empty one if there is none."""
        self.folder, path = folder, folder / FILE_NAME
        self._stored = KeyframePoses.empty()
        if not create and not path.is_file():
            raise InputError(f"There is no {FILE_NAME} in {folder}. Name the folder that a flight wrote to.")
        try:
            make_folder(folder)
            with ExitStack() as refused:
                self._db = refused.enter_context(closing(_connect(path)))
                self._prepare(path, create)
                refused.pop_all()
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(f"Cannot open {path}: {error}. Check the file and its permissions.") from error

    def _prepare(self, path: Path, create: bool) -> None:
        if not self._value("SELECT count(*) FROM sqlite_master"):
            if not create:
                raise InputError(f"{path} is empty: its flight ended before anything was stored. Fly again.")
            self._db.executescript(_SCHEMA)
        self._check_format(path)
        if create:  # readers and the other writer then carry on during a commit
            self._db.execute("PRAGMA journal_mode = WAL")

    def _check_format(self, path: Path) -> None:
        if self._value("PRAGMA application_id") != _APPLICATION_ID:
            raise InputError(f"{path} is not a Cairn scan. Name the folder that a flight wrote to.")
        if (version := self._value("PRAGMA user_version")) != FORMAT_VERSION:
            raise InputError(f"{path} has format {version}; this Cairn reads {FORMAT_VERSION}. Update Cairn.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.close()
        if isinstance(error, sqlite3.DatabaseError):
            remedy = "Check that the disk has space and may be written to, and that the file is whole."
            raise InputError(f"Cannot use {self.folder / FILE_NAME}: {error}. {remedy}") from error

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

    def note(self, name: str, default: Any = None) -> Any:
        text = self._value("SELECT json FROM notes WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def notes(self) -> dict[str, Any]:
        return {name: json.loads(text) for name, text in self._db.execute("SELECT * FROM notes")}

    def set_note(self, name: str, value: Any) -> None:
        with self._db:
            self._put_note(name, value)

    def set_rig(self, rig: Rig) -> None:
        self.set_note(
            "rig",
            {
                "camera": dataclasses.asdict(rig.camera),
                "body_from_camera": row_from_pose(rig.body_from_camera).tolist(),
                "imu_noise": dataclasses.asdict(rig.imu_noise),
                "time_offset_s": rig.time_offset_s,
                "has_imu": rig.has_imu,
                "has_depth": rig.has_depth,
            },
        )

    def rig(self) -> Rig:
        return _parsed_rig(self._value("SELECT json FROM notes WHERE name = 'rig'"))

    def mask(self) -> bytes:
        """The newest keyframe's. It serves the earlier ones too, taken before the airframe was found."""
        return base64.b64decode(self.note("mask", ""))

    def append(self, keyframes: Sequence[tuple[Keyframe, Leg]], poses: KeyframePoses, progress: dict) -> None:
        """Tracking's step: new keyframes, the poses that moved, and the note `tracking`."""
        known = len(self._stored)
        moved = np.ones(len(poses), bool)
        moved[:known] = (poses.map_from_camera[:known] != self._stored.map_from_camera).any(axis=(1, 2))
        moved[:known] |= poses.segments[:known] != self._stored.segments
        with self._db:
            for keyframe, leg in keyframes:
                scan, segment, index = keyframe.key
                self._db.execute(
                    "INSERT INTO keyframes VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (
                        index,
                        scan,
                        segment,
                        keyframe.stamp_ns,
                        keyframe.observations.tobytes(),
                        keyframe.photo,
                        keyframe.depth,
                    ),
                )
                # Stored in the camera's frame, the velocity turns with its keyframe in a loop or a join.
                motion = turned(poses.map_from_camera[index, :3, :3].T, leg.motion)
                tables = [t.tobytes() for t in (leg.frames, leg.imu, leg.gnss, leg.pressure, motion)]
                self._db.execute(
                    "INSERT INTO legs VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (index, *tables, leg.time_offset_s, int(leg.at_rest)),
                )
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
            self._db.execute("REPLACE INTO depths VALUES (?, ?, ?)", (kind, int(keyframe), packed))

    def set_final(self, poses: KeyframePoses, submaps: Iterable[Submap], summary: dict) -> None:
        """Finishing's step. The summary becomes the note `final`, whose presence marks a finished scan."""
        self._db.rollback()  # ends any snapshot
        with self._db:
            self._db.execute("DELETE FROM submaps WHERE edition IN ('final', 'fused')")
            if self.keyframe_count() != len(poses):
                raise InputError(
                    f"The scan in {self.folder} is still being flown. Stop or pause it, then finish it."
                )
            self._put_poses("final", poses, np.arange(len(poses)))
            self._put_submaps("final", submaps)
            self._put_note("final", summary)

    def set_refined(self, submaps: Iterable[Submap], began_with: dict, surfels: int) -> None:
        """Refining's step. `began_with` is the note `final` as it was read then."""
        self._db.rollback()  # ends any snapshot
        with self._db:
            self._db.execute(
                "UPDATE submaps SET edition = 'fused' WHERE edition = 'final'"
                " AND NOT (SELECT count(*) FROM submaps WHERE edition = 'fused')"
            )
            if self.note("final") != began_with:
                raise InputError(
                    f"The scan in {self.folder} changed meanwhile. Let its flight end, then refine it again."
                )
            self._db.execute("DELETE FROM submaps WHERE edition = 'final'")
            self._put_submaps("final", submaps)
            self._put_note("final", began_with | {"surfels": surfels})

    def keyframe_count(self) -> int:
        return self._value("SELECT count(*) FROM keyframes")

    def keyframe(self, index: int) -> Keyframe:
        query = "SELECT scan, segment, stamp_ns, observations, photo, depth FROM keyframes WHERE keyframe = ?"
        scan, segment, stamp_ns, observations, photo, depth = self._db.execute(
            query, (int(index),)
        ).fetchone()
        key, table = Key(scan, segment, int(index)), np.frombuffer(observations, OBSERVATION)
        return Keyframe(key, stamp_ns, self.rig().camera, photo, table, self.mask(), depth)

    def depth(self, kind: DepthKind, keyframe: int) -> bytes | None:
        return self._value("SELECT packed FROM depths WHERE kind = ? AND keyframe = ?", kind, int(keyframe))

    def measured_count(self) -> int:
        """The keyframes that depth had passed when it last stored something, or fusion did."""
        surveyed = self._value("SELECT coalesce(max(keyframe), -1) FROM depths WHERE kind = 'survey'")
        return max(surveyed, self.note("fusion", {"newest": -1})["newest"]) + 1

    def tail(self) -> np.ndarray:
        """FRAME_POSEs since the last keyframe, relative to its body, if the flight was cut off in a hover."""
        keyframe, packed = self.note("tail", (None, ""))
        return np.frombuffer(base64.b64decode(packed * (keyframe == self.keyframe_count() - 1)), FRAME_POSE)

    def legs(self, poses: KeyframePoses | None = None, first: int = 0) -> Iterator[Leg]:
        """One for each keyframe, in order. Velocities are in the `map` of `poses`, or of the landed ones."""
        rotations = (poses or self.poses("landed")).map_from_camera[:, :3, :3]
        kinds = (FRAME_POSE, IMU, GNSS, PRESSURE, np.dtype("<f8"))
        query = "SELECT * FROM legs WHERE keyframe >= ? AND keyframe < ? ORDER BY keyframe"
        for index, *blobs, time_offset_s, at_rest in self._db.execute(query, (first, len(rotations))):
            frames, imu, gnss, pressure, motion = map(np.frombuffer, blobs, kinds)
            yield Leg(
                frames, imu, gnss, pressure, turned(rotations[index], motion), time_offset_s, bool(at_rest)
            )

    def poses(self, edition: Edition) -> KeyframePoses:
        rows = self._db.execute(
            "SELECT scan, poses.segment, map_from_camera FROM poses JOIN keyframes USING (keyframe)"
            " WHERE edition = ? ORDER BY keyframe",
            (edition,),
        ).fetchall()
        segments = np.array([row[1] for row in rows], np.int32)
        matrices = pose_from_row(np.frombuffer(b"".join(row[2] for row in rows)).reshape(-1, 7))
        return KeyframePoses(rows[0][0] if rows else 0, 0, segments, matrices, closed=True)

    def submaps(self, edition: Edition) -> Iterator[Submap]:
        query = "SELECT scan, segment, keyframe, surfels FROM submaps WHERE edition = ? ORDER BY keyframe"
        for *key, surfels in self._db.execute(query, (edition,)):
            yield Submap(Key(*key), np.frombuffer(surfels, SURFEL))

    def map_on(self, poses: KeyframePoses) -> tuple[Edition, MapUpdate] | None:
        """The whole map to go on from: the finished one if these poses begin with the finished ones."""
        if summary := self.note("final"):
            final = self.poses("final")
            if len(final) <= len(poses) and np.allclose(
                final.map_from_camera, poses.map_from_camera[: len(final)], rtol=0, atol=1e-9
            ):
                newest = Key(poses.scan, int(final.segments[-1]), len(final) - 1)
                return "final", MapUpdate(newest, 0, self.fused_submaps(), [], summary["samples"])
        note = self.note("fusion")
        if not note or (index := min(note["newest"], len(poses) - 1)) < 0:
            return None
        submaps = [submap for submap in self.submaps("landed") if submap.key.keyframe < len(poses)]
        newest = Key(poses.scan, int(poses.segments[index]), index)
        return "landed", MapUpdate(newest, 0, submaps, [], note["samples"])

    def fused_submaps(self) -> list[Submap]:
        """The finished map as fusion made it, whether or not it has been refined since."""
        return list(self.submaps("fused" if self.is_refined() else "final"))

    def is_refined(self) -> bool:
        return bool(self._value("SELECT count(*) FROM submaps WHERE edition = 'fused'"))

    def _value(self, query: str, *arguments: object) -> Any:
        row = self._db.execute(query, arguments).fetchone()
        return None if row is None else row[0]

    def _put_note(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def _put_poses(self, edition: Edition, poses: KeyframePoses, keyframes: np.ndarray) -> None:
        rows = row_from_pose(poses.map_from_camera[keyframes])
        values = zip(
            repeat(edition), keyframes.tolist(), poses.segments[keyframes].tolist(), map(bytes, rows)
        )
        self._db.executemany("REPLACE INTO poses VALUES (?, ?, ?, ?)", values)

    def _put_submaps(self, edition: Edition, submaps: Iterable[Submap]) -> None:
        values = ((edition, s.key.keyframe, s.key.scan, s.key.segment, s.surfels.tobytes()) for s in submaps)
        self._db.executemany("REPLACE INTO submaps VALUES (?, ?, ?, ?, ?)", values)


def tail_note(keyframe: int, frames: np.ndarray) -> tuple[int, str]:
    """The note from which `Scan.tail` reads."""
    return keyframe, base64.b64encode(frames.tobytes()).decode()


def _connect(path: Path) -> sqlite3.Connection:
    # WAL mode writes beside the file even to read it, which read-only media do not allow.
    frozen = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    db = sqlite3.connect(f"{path.absolute().as_uri()}?immutable={frozen:d}", timeout=30, uri=True)
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA synchronous = FULL")  # some builds would leave a commit to the page cache
    db.execute(f"PRAGMA journal_size_limit = {16 << 20}")  # or the log keeps the size of its worst moment
    return db


@lru_cache(maxsize=1)
def _parsed_rig(text: str) -> Rig:
    note = json.loads(text)
    camera = Camera.from_json(note["camera"])
    noise = ImuNoise(**note["imu_noise"])
    rest = note["time_offset_s"], note["has_imu"], note["has_depth"]
    return Rig(camera, pose_from_row(note["body_from_camera"]), noise, *rest)


def turned(rotation: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """A leg's motion with its velocity in another frame."""
    return np.concatenate([rotation @ motion[:3], motion[3:]])
