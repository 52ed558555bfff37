"""Place recognition on real photographs of a church, whose three portals look alike."""

import cv2
import numpy as np
import open3d
from scipy.spatial import KDTree

from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.geometry import invert, transform_points
from cairn_core.measurements import Frame
from cairn_core.records import OBSERVATION, Key, Keyframe
from cairn_core.tum import read_poses
from cairn_tracking.loops.graph import NODE, Graph
from cairn_tracking.loops.places import Place
from cairn_tracking.loops.search import same_placement, search
from cairn_tracking.loops.ties import Optics
from cairn_tracking.window import Window

SECOND_PASS = 14  # the first photograph of the second walk along the front


def place_of(index, frame, camera, world_from_camera, landmarks_m):
    """Its corners take their depths from the reference's landmarks, since there is no track to give them."""
    seen_m = transform_points(invert(world_from_camera), landmarks_m)
    seen_m = seen_m[seen_m[:, 2] > 1]
    corners = 2 * cv2.goodFeaturesToTrack(cv2.pyrDown(frame.grey), 400, 0.002, 11)[:, 0]
    distances_px, nearest = KDTree(camera.project(seen_m)).query(corners)
    rows = np.flatnonzero(distances_px < 5)[:150]
    table = np.zeros(len(rows), OBSERVATION)
    table["track"], table["pixel"], table["sharpness"] = 1000 * index + rows, corners[rows], np.eye(2)
    table["depth_m"], table["sigma_m"] = seen_m[nearest[rows], 2], 0.05
    return Place(Keyframe(Key(0, 0, index), 0, camera, frame.photo(), table), world_from_camera[2, :3])


def test_the_second_walk_is_placed_against_the_first_with_no_guess(shared):
    folder = shared / "data/herz_jesu"
    recording, true = (
        open_recording(folder, [], folder / "truth.tum", ReadingSettings()),
        read_poses(folder / "truth.tum")[1],
    )
    camera, frames = recording.rig.camera, [m for m in recording.measurements() if isinstance(m, Frame)]
    landmarks_m = np.asarray(open3d.io.read_point_cloud(str(folder / "truth_points.ply")).points)
    places = [place_of(i, frame, camera, true[i], landmarks_m) for i, frame in enumerate(frames)]

    nodes = np.zeros(len(places), NODE)
    nodes["map_from_odom"] = nodes["previous_from_camera"] = np.eye(4)
    nodes["odom_from_camera"], nodes["step_rad2"], nodes["step_m2"] = true, 9.0, 1e4
    nodes["odom_from_camera"][SECOND_PASS:, :3, 3] = 0
    nodes["segment"][SECOND_PASS:] = 1
    optics = Optics(Window(recording.rig).corrections, 0.5 / camera.pinhole.fx)

    queries = places[SECOND_PASS:]
    ties = [tie for q in queries for tie in search(q, places[:SECOND_PASS], Graph(nodes), optics, True).joins]
    assert len(ties) >= len(queries) - 1
    for earlier, later, earlier_from_later, _ in np.concatenate([tie.edge for tie in ties]):
        assert same_placement(
            earlier_from_later, invert(true[earlier]) @ true[later], places[later].depth_m / 3
        )
