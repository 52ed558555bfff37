"""Made-up walls for the tests of coverage and of the page. They stand on y = 0, and are flown from -y."""

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import invert, make_pose
from cairn_core.records import Key, Keyframe, KeyframePoses, MapUpdate, Submap
from cairn_core.rig import Rig
from cairn_core.scan import Scan
from cairn_core.surfels import join, moved, select
from made_up_scans import PROGRESS, RIG, SCAN, step, summary
from surfel_scenes import wall as flat

VIEW = Pinhole(640, 480, 480.0, 480.0, 319.5, 239.5)  # from 6 m, it shows 8 x 6 m
UPRIGHT = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
WINDOW, RECESS_M = (2.0, 12.0, 2.0, 4.0), 0.3
STRIP = (-1, 15, 6, 8)


def facade(width_m, height_m, holes=(), spacing_m=0.05):
    """From x = 0 and z = 0. A hole is its left, right, bottom and top."""
    middle = make_pose(UPRIGHT, np.array([width_m / 2, 0, height_m / 2]))
    surfels = moved(middle, flat(width_m, height_m, spacing_m, contrast=30))
    for hole in holes:
        surfels = select(surfels, ~inside(surfels["position_m"], hole))
    return surfels


def inside(places_m, box):
    x, z = places_m[..., 0], places_m[..., 2]
    return (x > box[0]) & (x < box[1]) & (z > box[2]) & (z < box[3])


def flown(*lines, count=60):
    """Cameras along lines, each from an x and z to another."""
    places = np.concatenate([np.linspace(line[:2], line[2:], count) for line in lines])
    return make_pose(np.tile(UPRIGHT, (len(places), 1, 1)), np.insert(places, 1, -6.0, axis=1))


def rows(width_m, *heights_m, count=60):
    return flown(*((0, height_m, width_m, height_m) for height_m in heights_m), count=count)


def write_scan(folder, finished=True):
    """A 14 m wall that lacks STRIP. Its dark WINDOW is set back, and 3 cm too large in the map."""
    surfels, cameras = facade(14, 14, [STRIP], 0.04), rows(14, 3, 11, count=12)
    surfels["position_m"][inside(surfels["position_m"], np.add(WINDOW, [-0.03, 0.03] * 2)), 1] += RECESS_M
    poses = KeyframePoses(SCAN, 1, np.zeros(len(cameras), np.int32), cameras)
    submaps = [Submap(Key(SCAN, 0, 0), moved(invert(cameras[0]), join([surfels])))]
    rays = VIEW.rays(*np.mgrid[:480, :640]) @ UPRIGHT.T
    with Scan(folder, create=True) as scan:
        scan.set_rig(Rig(Camera(VIEW), np.eye(4), RIG.imu_noise))
        keyframes = []
        for index, camera in enumerate(cameras):
            ((like, leg),) = step(index)[0]
            grey = np.where(inside(camera[:3, 3] + 6 * rays, WINDOW), np.uint8(20), np.uint8(220))
            photo = cv2.imencode(".jpg", grey)[1].tobytes()
            keyframes.append((Keyframe(like.key, index, Camera(VIEW), photo, like.observations), leg))
        scan.append(keyframes, poses, PROGRESS)
        scan.update_map(MapUpdate(keyframes[-1][0].key, 1, submaps, [], 0))
        if finished:
            scan.set_final(poses, submaps, summary(len(surfels)))
    return folder
