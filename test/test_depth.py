"""The depth stage on painted walls, and with fusion on the simulator's facade."""

import dataclasses
import json

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_bringup.simulator.camera import Sensor
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import OBSERVATION, Key, Keyframe, KeyframePoses
from cairn_core.surfels import gather
from cairn_depth import surveyor
from cairn_depth.depth import Depth, measure_flight, thrift_for
from cairn_depth.settings import DepthSettings
from cairn_depth.survey import SKIPPED, unpack
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings

LENS = Pinhole(320, 240, 250.0, 250.0, 159.5, 119.5)
SIDEWAYS = [(0.06 * i, 0, 0) for i in range(-3, 4)]


def flight_of(camera, images, table, segments=None):
    segments = np.array(segments or [0] * len(table), np.int32)
    photos = [cv2.imencode(".jpg", image)[1].tobytes() for image in images]
    keyframes = [
        Keyframe(Key(1, int(segments[i]), i), i, camera, photo, np.empty(0, OBSERVATION))
        for i, photo in enumerate(photos)
    ]
    return keyframes, KeyframePoses(1, 1, segments, np.array(table))


def mottled(seed=0):
    rng = np.random.default_rng(seed)
    layers = (cv2.resize(rng.normal(0, 14, (side, side)), (800, 800)) for side in (25, 80, 300))
    return 110 + sum(layers)


def past_wall(paint, places, distance_m=8.0, gains=None, segments=None):
    """Keyframes from `places`, in units of the distance, before a painted wall that faces them."""
    rng, images = np.random.default_rng(1), []
    for (x, y, z), gain in zip(places, gains or [1] * len(places), strict=True):
        texel_from_ray = 250 * np.array([[1 - z, 0, x + 1.6], [0, 1 - z, y + 1.6], [0, 0, 1 / 250]])
        homography = texel_from_ray @ np.linalg.inv(LENS.matrix)
        image = cv2.warpPerspective(
            paint, homography, (320, 240), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        images.append(np.clip(gain * image + rng.normal(0, 1.5, image.shape), 0, 255).astype(np.uint8))
    table = [make_pose(np.eye(3), distance_m * np.array(place, float)) for place in places]
    return flight_of(Camera(LENS), images, table, segments)


def measured(keyframes, poses, **settings):
    return list(measure_flight(keyframes.__getitem__, poses, DepthSettings(**{"spacing_deg": 0, **settings})))


def share_right(frame, depth_m, within=0.01):
    return (np.abs(frame.depth_m / depth_m - 1) < within).mean()


@pytest.mark.parametrize("distance_m", [2.0, 40.0])
def test_the_same_defaults_serve_near_and_far_under_changing_exposure(distance_m):
    frames = measured(*past_wall(mottled(), SIDEWAYS, distance_m, gains=[0.6, 1.3, 0.8, 1, 1.4, 0.7, 1.2]))
    assert share_right(frames[3], distance_m) > 0.95


@pytest.mark.parametrize(
    "places",
    [[(0, 0.06 * i, 0) for i in range(-3, 4)], [(0, 0, 0.08 * i) for i in range(-3, 4)]],
    ids=["climbing", "head-on"],
)
def test_any_direction_of_flight_gives_depth(places):
    assert share_right(measured(*past_wall(mottled(), places))[3], 8.0, within=0.02) > 0.75


def test_bricks_that_repeat_exactly_get_the_right_depth():
    v, u = np.indices((800, 800))
    mortar = (v % 8 < 2) | ((u + 10 * (v // 8 % 2)) % 20 < 2)
    paint = cv2.GaussianBlur(80.0 + 90 * mortar, (0, 0), 0.8) + 0.15 * (mottled() - 110)
    assert share_right(measured(*past_wall(paint, SIDEWAYS))[3], 8.0) > 0.9


def test_sky_stays_empty_down_to_the_roof():
    paint = mottled()
    paint[:380] = 220
    depth_m = measured(*past_wall(paint, SIDEWAYS))[3].depth_m
    assert not depth_m[:49].any()
    assert (depth_m[53:] > 0).mean() > 0.95


def test_poses_that_are_off_raise_sigma():
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    pitches = Rotation.from_rotvec(np.outer([1, -1, 1, 0, -1, 1, -1], [0.8 / LENS.fx, 0, 0]))
    shaken = dataclasses.replace(
        poses, map_from_camera=poses.map_from_camera @ make_pose(pitches.as_matrix(), 0)
    )
    exact, rough = measured(keyframes, poses)[3], measured(keyframes, shaken)[3]
    assert share_right(rough, 8.0) > 0.9
    assert np.median(rough.sigma_m) > 2 * np.median(exact.sigma_m)


def test_a_hover_a_lone_photo_darkness_and_unrelated_photos_measure_nothing():
    keyframes, poses = past_wall(mottled(), SIDEWAYS[:3])
    unrelated = [past_wall(mottled(i), SIDEWAYS[:3])[0][i] for i in range(3)]
    for flight in (
        past_wall(mottled(), [(0, 0, 0)] * 3),
        (keyframes[:1], KeyframePoses(1, 1, poses.segments[:1], poses.map_from_camera[:1])),
        past_wall(0 * mottled(), SIDEWAYS[:3]),
        (unrelated, poses),
    ):
        assert all(np.count_nonzero(frame.depth_m) < 0.02 * 160 * 120 for frame in measured(*flight))


def test_large_photos_are_shrunk():
    frame = measured(*past_wall(mottled(), SIDEWAYS), max_pixels=20_000)[3]
    assert frame.depth_m.shape == frame.rgb.shape[:2] == (frame.view.height, frame.view.width) == (60, 80)
    assert share_right(frame, 8.0, within=0.02) > 0.9


def test_live_frames_come_once_in_order_and_never_pair_segments():
    keyframes, poses = past_wall(mottled(), SIDEWAYS, segments=[0] * 6 + [1])
    depth = Depth(DepthSettings())
    depth.set_poses(poses)
    batches = [depth.add(keyframes[i]) for i in (0, 1, 2, 2, 3, 4, 0, 5, 6)] + [depth.flush(), depth.flush()]
    assert [len(batch) for batch in batches] == [0, 0, 0, 0, 0, 1, 0, 1, 4, 1, 0]
    frames = [frame for batch in batches for frame in batch]
    assert [frame.key for frame in frames] == [keyframe.key for keyframe in keyframes]
    assert [frame.depth_m.size > 0 for frame in frames] == [True, False, True, False, True, True, False]


def test_depth_that_lags_or_is_hot_measures_less_and_finishing_makes_up_for_it():
    assert [thrift_for(*strain) for strain in ((3, False), (3, True), (24, False), (500, True))] == [
        1,
        2,
        3,
        4,
    ]
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    depth = Depth(DepthSettings(spacing_deg=3))
    depth.set_poses(poses)
    depth.thrift = 3
    frames = [frame for keyframe in keyframes for frame in depth.add(keyframe)] + depth.flush()
    assert [frame.depth_m.size > 0 for frame in frames] == [True, False, False] * 2 + [True]
    stored = dict(depth.take_surveys()).get
    frames = measure_flight(keyframes.__getitem__, poses, DepthSettings(spacing_deg=3), stored)
    assert all(frame.depth_m.size for frame in frames)


def flown(keyframes, poses):
    """The frames of a flight, and the surveys that it stores."""
    depth = Depth(DepthSettings(spacing_deg=0))
    depth.set_poses(poses)
    frames = [frame for keyframe in keyframes for frame in depth.add(keyframe)] + depth.flush()
    return frames, dict(depth.take_surveys())


@pytest.fixture
def matched(monkeypatch):
    """Counts the keyframes whose photos are matched."""
    calls, measure = [], surveyor.measure
    monkeypatch.setattr(surveyor, "measure", lambda *given: calls.append(given) or measure(*given))
    return calls


def finished(keyframes, poses, surveys):
    return list(measure_flight(keyframes.__getitem__, poses, DepthSettings(spacing_deg=0), surveys.get))


def test_a_survey_is_stored_to_a_millimetre():
    frames, surveys = flown(*past_wall(mottled(), SIDEWAYS))
    stored = unpack(surveys[3])
    np.testing.assert_allclose(stored.depth_m, frames[3].depth_m, atol=0.001)
    np.testing.assert_allclose(stored.sigma_m, frames[3].sigma_m, rtol=0.07)
    assert len(surveys[3]) < 2 * stored.depth_m.size


@pytest.mark.parametrize("fault", ["scale", "yaw", "focal length"])
def test_finishing_mends_depth_without_matching_again(fault, matched):
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    table, seen = poses.map_from_camera.copy(), keyframes
    if fault == "scale":
        table[:, :3, 3] *= 1.03
    elif fault == "yaw":
        table[:, :3, :3] = Rotation.from_rotvec(np.outer(table[:, 0, 3], [0, 0.002, 0])).as_matrix()
    else:
        camera = Camera(dataclasses.replace(LENS, fx=1.02 * LENS.fx, fy=1.02 * LENS.fy))
        seen = [dataclasses.replace(keyframe, camera=camera) for keyframe in keyframes]
    frames, surveys = flown(seen, dataclasses.replace(poses, map_from_camera=table))
    assert share_right(frames[3], 8.0) < 0.1
    matched.clear()
    assert share_right(finished(keyframes, poses, surveys)[3], 8.0, within=0.004) > 0.9
    assert not matched


def test_finishing_matches_again_where_a_stored_survey_is_damaged(matched):
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    _, surveys = flown(keyframes, poses)
    matched.clear()
    damaged = {2: surveys[2][:20], 3: surveys[3][:-2000], 4: surveys[4].partition(b"\n")[0]}
    frames = finished(keyframes, poses, surveys | damaged)
    assert len(matched) == 3 and share_right(frames[3], 8.0) > 0.9


def test_finishing_matches_again_where_a_stored_survey_makes_no_sense(matched):
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    _, surveys = flown(keyframes, poses)
    changes = [
        {"neighbours": [900] * 4, "from_reference": [[1, 0, 0, 0, 0, 0, 1]] * 4},
        {"neighbours": []},
        {"neighbours": [0]},
        {"typical_m": "x"},
        {"neighbours": [4], "from_reference": [[0] * 7]},
        {"neighbours": [5], "from_reference": [[0, 0, 0, 0, 0, 0, 1]]},
    ]
    for index, change in enumerate(changes):
        line, _, png = surveys[index].partition(b"\n")
        surveys[index] = json.dumps(json.loads(line) | change).encode() + b"\n" + png
    matched.clear()
    frames = finished(keyframes, poses, surveys)
    assert len(matched) == len(changes) and share_right(frames[3], 8.0) > 0.9


def test_finishing_matches_again_what_was_lost_or_rested_on_poses_that_disagreed(matched):
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    table = poses.map_from_camera.copy()
    table[:, 0, 3] += 0.03 * np.array([1, -1, 1, 0, 1, -1, 1])
    _, surveys = flown(keyframes, dataclasses.replace(poses, map_from_camera=table))
    matched.clear()
    frames = finished(keyframes, poses, {3: surveys[3], 4: SKIPPED})
    assert len(matched) == 6
    assert [frame.depth_m.size > 0 for frame in frames] == [index != 4 for index in range(7)]
    np.testing.assert_array_equal(frames[3].depth_m, measured(keyframes, poses)[3].depth_m)


def test_a_smeared_keyframe_gets_no_depth_and_is_nobodys_neighbour():
    keyframes, poses = past_wall(mottled(), SIDEWAYS)
    tracks = np.zeros(60, OBSERVATION)
    tracks["pixel"] = np.random.default_rng(0).uniform((50, 50), (270, 190), (60, 2))
    tracks["flow_px_s"] = 600, 0
    smeared = cv2.blur(
        cv2.imdecode(np.frombuffer(keyframes[2].photo, np.uint8), cv2.IMREAD_GRAYSCALE), (13, 1)
    )
    keyframes[2] = dataclasses.replace(keyframes[2], photo=cv2.imencode(".jpg", smeared)[1].tobytes())
    frames, surveys = flown([dataclasses.replace(each, observations=tracks) for each in keyframes], poses)
    assert [frame.depth_m.size > 0 for frame in frames] == [index != 2 for index in range(7)]
    assert not any(2 in unpack(packed).neighbours for packed in surveys.values())


@pytest.fixture(scope="module")
def facade():
    """The simulation, its keyframes' poses and their depth frames."""
    simulation, sensor = Simulation(SHORT), Sensor(SHORT)
    table = simulation.world_from_camera(simulation.motion.duration_s * np.linspace(0.55, 0.8, 12))
    images = [sensor.expose(simulation.render(pose).rgb, i)[..., ::-1] for i, pose in enumerate(table)]
    keyframes, poses = flight_of(simulation.rig.camera, images, table)
    return simulation, poses, measured(keyframes, poses, spacing_deg=3)


def test_sigma_is_honest_on_a_facade_with_relief(facade):
    simulation, poses, frames = facade
    errors_m, sigmas_m = [], []
    for frame in (frame for frame in frames if frame.depth_m.size):
        distorted_m = simulation.render(poses.map_from_camera[frame.key.keyframe]).depth_m
        true_m, known = (
            cv2.remap(distorted_m, *simulation.rig.camera.sources(frame.view), cv2.INTER_LINEAR),
            frame.depth_m > 0,
        )
        assert known[(true_m > 0) & (true_m < 8)].mean() > 0.75
        errors_m.append(np.abs(frame.depth_m - true_m)[known])
        sigmas_m.append(frame.sigma_m[known])
    error_m, sigma_m = np.concatenate(errors_m), np.concatenate(sigmas_m)
    assert np.median(error_m) < 0.02
    for third in np.array_split(np.argsort(sigma_m), 3):
        assert 0.55 < (error_m < sigma_m)[third].mean() < 0.85
        assert (error_m < 3 * sigma_m)[third].mean() > 0.85


def test_the_fused_facade_lies_on_the_true_one(facade):
    simulation, poses, frames = facade
    fusion = Fusion(FusionSettings())
    fusion.set_poses(poses)
    for frame in frames:
        fusion.integrate(frame)
    surfels = gather(fusion.submaps(), poses, 0)
    surfels = surfels[surfels["position_m"][:, 2] > 0.3][::20]
    error_m = simulation.surface.distance_m(surfels["position_m"])
    assert len(surfels) > 2500
    assert (error_m < 0.05).mean() > 0.96
    assert (error_m < 3 * surfels["sigma_m"]).mean() > 0.9
