"""A flight's records with no tracker behind them, for tests of how they are stored."""

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import pose_from_row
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
from cairn_core.scan import Scan
from cairn_core.scan_writer import ScanWriter

SCAN = 7
PHOTO_BYTES = 50_000
_BLACK = cv2.imencode(".jpg", np.zeros((480, 640), np.uint8))[1].tobytes()
RIG = Rig(Camera(Pinhole(640, 480, 500.0, 500.0, 320.0, 240.0)), np.eye(4), ImuNoise(1e-3, 1e-3, 1e-3, 1e-3))
FRAMES = np.array([(0, np.eye(7)[6], np.eye(7)[6])] * 2, FRAME_POSE)
LEG = Leg(FRAMES, *(np.zeros(2, kind) for kind in (IMU, GNSS, PRESSURE)), np.eye(9)[0], 0.0, False)
PROGRESS = {
    **dict.fromkeys(("duration_s", "frames", "frames_dropped", "imu_samples", "loops"), 0),
    **{"time_offset_s": 0.0, "corrections": [0.0] * 6, "imu_noise": None, "depth_noise": 0.0},
    **{"outside_poses": False, "warnings": [], "advice": ""},
}


def summary(count):
    """The note `final`."""
    return {"surfels": count, "samples": count, "corrections": [0.0] * 6}


def photo(index):
    return _BLACK + np.random.default_rng(index).bytes(PHOTO_BYTES - len(_BLACK))


def table(count, quaternion=(0, 0, 0, 1)):
    rows = np.array([[index, 0, 0, *quaternion] for index in range(count)], float)
    return KeyframePoses(SCAN, count, np.zeros(count, np.int32), pose_from_row(rows))


def step(index):
    """Scan.append's arguments. The drone flies along its camera's x."""
    keyframe = Keyframe(Key(SCAN, 0, index), index, RIG.camera, photo(index), np.zeros(1, OBSERVATION))
    return [(keyframe, LEG)], table(index + 1), PROGRESS


def update(revision, changed, removed=()):
    submaps = [Submap(Key(SCAN, 0, keyframe), np.zeros(revision, SURFEL)) for keyframe in changed]
    return MapUpdate(Key(SCAN, 0, max(changed)), revision, submaps, list(removed), revision)


def begin(folder):
    writer = ScanWriter(folder, create=True)
    writer.write(Scan.set_rig, RIG)
    writer.write(Scan.set_note, "scan", SCAN)
    return writer


def fly(writer, first, stop):
    for index in range(first, stop):
        writer.write(Scan.append, *step(index))


def whole_keyframes(folder):
    """How many the scan holds. It must be sound, with no gap and a pose for each."""
    with Scan(folder) as scan:
        assert scan._db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        count = scan.keyframe_count()
        assert len(scan.poses("landed")) == len(list(scan.legs())) == count
        assert all(scan.keyframe(index).photo == photo(index) for index in range(count))
        return count
