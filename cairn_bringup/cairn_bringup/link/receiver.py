"""The laptop's side of the copy: it keeps a scan of its own, and hands on what tracking would."""

import base64
import dataclasses
from contextlib import suppress
from pathlib import Path

import numpy as np

from cairn_bringup.link import wire
from cairn_core.camera import Camera
from cairn_core.errors import InputError
from cairn_core.geometry import pose_from_row
from cairn_core.records import Keyframe, KeyframePoses
from cairn_core.scan import Scan
from cairn_core.scan_file import holds_scan
from cairn_core.scan_folders import find_scan, scan_folders, written_scans
from cairn_core.scan_notes import noted_camera
from cairn_core.scan_writer import ScanWriter
from cairn_tracking.corrections import READOUT_S


class Receiver:
    def __init__(self, out: Path, run: int):
        """`run` must differ from that of any receiver before it, whose last keyframes may be unstored."""
        self.writer: ScanWriter | None = None  # from the scan's first news on
        self.behind = 0
        self._out, self._taken = out, set[Path]()
        self.poses = KeyframePoses.empty(run << 32)
        self._stamp_ns, self._notes = 0, dict[str, dict]()
        # The copy that was made last may lack its end.
        if flown := [folder for folder in written_scans(out) if holds_scan(folder)]:
            with Scan(flown[-1]) as scan:
                self._turn_to(scan.note("scan", 0))

    @property
    def held(self) -> dict:
        return {"scan": self.poses.scan, "keyframes": len(self.poses), "stamp_ns": self._stamp_ns}

    def take(self, news: dict) -> tuple[KeyframePoses | None, list[Keyframe]]:
        """Stores the news. Returns the table if it has changed, and the new keyframes."""
        if news.get("unlike"):
            raise InputError(
                f"{self._folder} holds another flight that began at the same moment as the drone's. "
                "Choose another folder with out:=."
            )
        return self._extend(news) if "keyframes" in news else (None, [])

    def turn(self, news: dict) -> bool:
        """After `take`: whether the copy goes on with another scan. The caller closes the old writer."""
        if "turn_to" in news:
            self._turn_to(news["turn_to"])
        return "turn_to" in news

    def _turn_to(self, number: int) -> None:
        self.writer, self._stamp_ns, self._notes = None, 0, {}
        poses = dataclasses.replace(KeyframePoses.empty(), scan=number)
        self._folder = next(f for f in scan_folders(self._out) if not (f in self._taken or holds_scan(f)))
        with suppress(InputError), Scan(find_scan(self._out, number)) as scan:
            if count := scan.keyframe_count():
                self._folder, poses = scan.folder, scan.poses("landed")
                self._stamp_ns = scan.keyframe(count - 1).stamp_ns
        self.poses = dataclasses.replace(poses, revision=self.poses.revision)

    def _extend(self, news: dict) -> tuple[KeyframePoses | None, list[Keyframe]]:
        before, first_news = self.poses, self.writer is None
        self._notes |= news["notes"]
        camera, mask = self._camera(), base64.b64decode(str(self._notes.get("mask", "")))
        keyframes = [wire.unpack_keyframe(packed, camera, mask) for packed in news["keyframes"]]
        legs = [wire.unpack_leg(packed) for packed in news["legs"]]
        segments, table = _patched(before, news["poses"])
        self.poses = KeyframePoses(before.scan, before.revision + 1, segments, table, news["closed"])
        self.behind = news["stored"] - len(self.poses)
        self._stamp_ns = keyframes[-1].stamp_ns if keyframes else self._stamp_ns

        self.writer = self.writer or ScanWriter(self._folder, create=not len(before))
        self._taken.add(self._folder)
        for name, note in news["notes"].items():
            self.writer.write(Scan.set_note, name, note)
        # Appending marks a finished scan unfinished, so the same table again is not stored.
        changed = not np.array_equal(segments, before.segments) or not np.allclose(
            table, before.map_from_camera, rtol=0, atol=1e-9
        )
        if changed:
            steps = list(zip(keyframes, legs, strict=True))
            self.writer.write(Scan.append, steps, self.poses, self._notes["tracking"])
        return self.poses if changed or first_news or self.poses.closed != before.closed else None, keyframes

    def _camera(self) -> Camera:
        camera = noted_camera(self._notes["rig"]["camera"])
        corrections = self._notes["tracking"].get("corrections")
        return dataclasses.replace(camera, readout_s=corrections[READOUT_S]) if corrections else camera


def _patched(poses: KeyframePoses, patch: dict | None) -> tuple[np.ndarray, np.ndarray]:
    if not patch:
        return poses.segments, poses.map_from_camera
    moved = np.frombuffer(patch["moved"], bool)
    segments = np.resize(poses.segments, len(moved))
    table = np.resize(poses.map_from_camera, (len(moved), 4, 4))
    segments[moved] = np.frombuffer(patch["segments"], np.int32)
    table[moved] = pose_from_row(wire.from_planes(patch["rows"], float).reshape(7, -1).T)
    return segments, table
