"""From a prediction to inferred depth. True depth, bent, stands in for the network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.geometry import make_pose
from cairn_core.records import NO_VIEW, OBSERVATION, DepthFrame, ModelView
from cairn_depth.lull import Lull
from cairn_depth.network.prediction import Prediction
from cairn_depth.photo import prepare
from cairn_depth.prior.fit import Fitter
from cairn_depth.prior.guess import Guess, pack, predict, unpack
from cairn_depth.prior.inference import infer
from cairn_depth.prior.picture import Picture, grown, resized
from cairn_depth.prior.prior import REJECTED, Prior
from cairn_depth.settings import DepthSettings
from common.bent_truth import bend
from prior_scenes import camera_at, shot, table, world

WHOLE, BRICKS = camera_at(6, 9, 3.5), camera_at(1.9, 2.5, 3.5)


class Scene:
    """The map holds all that has texture, within 20 m."""

    def __init__(self, camera=WHOLE, light="sunny", grey=False):
        self.keyframe, self.depth_m = shot(world(light), camera, grey=grey)
        self.photo = prepare(self.keyframe, 320 * 240)
        self.picture = Picture.of(self.photo, camera[2, :3])
        self.true_m = cv2.resize(self.depth_m, (160, 120), interpolation=cv2.INTER_NEAREST_EXACT)
        points_m = (self.picture.rays * self.true_m[..., None]).reshape(-1, 3) @ camera[:3, :3].T + camera[
            :3, 3
        ]
        self.hole = world(light).on_blank(points_m, 0.05).reshape(120, 160) & (self.true_m > 0)
        self.mapped_m = np.where(self.hole | (self.true_m > 20), 0, self.true_m)

    def bent(self, seed, **faults):
        return bend(self.depth_m, np.random.default_rng(seed), **faults)

    def model(self, depth_m):
        noise = np.random.default_rng(0).normal(1, 0.002, depth_m.shape).astype(np.float32)
        return ModelView(self.keyframe.key, self.picture.view, depth_m * noise, 0.002 * depth_m, np.empty(0))

    def infer(self, prediction, fitter=None, mapped=True):
        small = prediction._replace(inverse_depth=resized(prediction.inverse_depth, self.picture.view))
        model = self.model(self.mapped_m * mapped)
        return infer(Guess(self.keyframe, self.picture, small), model, fitter or Fitter())

    def recall(self, frame, within_m=0.15):
        return np.mean(np.abs(frame.depth_m - self.true_m)[self.hole] < within_m)


@pytest.fixture(scope="module")
def scene():
    return Scene()


def flat_wall(recess_m=0.0):
    """One that faces the camera and fills its view. The right half is blank, and may have a niche."""
    scene = Scene(BRICKS)
    rgb = scene.picture.rgb.copy()
    rgb[:, :80], rgb[:, 80:] = np.random.default_rng(0).integers(60, 200, (120, 80, 1)), (210, 200, 180)
    scene.picture, scene.true_m = replace(scene.picture, rgb=rgb), np.full((120, 160), 8, np.float32)
    scene.true_m[40:80, 105:140] += recess_m
    scene.depth_m, scene.hole = scene.true_m, np.broadcast_to(np.arange(160) >= 80, (120, 160))
    scene.mapped_m = np.where(scene.hole, 0, scene.true_m)
    return scene


def test_blank_plaster_is_filled_far_better_than_it_was_predicted_and_its_sigma_is_honest(scene):
    misses = []
    for seed in range(6):
        frame = scene.infer(scene.bent(seed))
        assert frame.inferred and scene.recall(frame) > 0.85
        assert not frame.depth_m[scene.mapped_m > 0].any()
        misses += [np.abs(frame.depth_m - scene.true_m)[frame.depth_m > 0] / frame.sigma_m[frame.depth_m > 0]]
    assert 0.2 < np.median(np.concatenate(misses)) < 1.2 and np.mean(np.concatenate(misses) < 3) > 0.97


def test_ground_that_the_map_shows_through_the_hole_does_not_close_it():
    scene = Scene()
    scene.mapped_m[60:][scene.hole[60:]] = 15
    assert scene.recall(scene.infer(scene.bent(0))) > 0.85


def test_a_flat_wall_shows_no_scale_yet_is_filled_and_keeps_its_niche():
    scene = flat_wall(recess_m=0.6)
    for seed in range(4):
        depth_m = scene.infer(scene.bent(seed)).depth_m
        assert np.mean(np.abs(depth_m[:, 82:][scene.true_m[:, 82:] == 8] - 8) < 0.15) > 0.8
        assert np.median(depth_m[48:72, 113:132]) == pytest.approx(8.6, abs=0.3)


@pytest.mark.parametrize("flat", [False, True])
def test_nonsense_adds_nothing(scene, flat):
    scene, rng = flat_wall() if flat else scene, np.random.default_rng(0)
    blotches = [cv2.resize(rng.uniform(1, 3, (15, 21)), (294, 210)) for _ in range(8)]
    brightness = cv2.resize(scene.picture.rgb[..., 1], (21, 15), interpolation=cv2.INTER_AREA) - 60.0
    good = scene.bent(0).inverse_depth
    others = [] if flat else [np.ones_like(good), good.max() - good, good[::-1]]
    for values in (*blotches, brightness, 0 * good, *others):
        assert scene.infer(Prediction(np.array(values, np.float32), metric=False)) is None


def test_a_network_that_was_refuted_is_not_believed_on_a_flat_wall_or_with_no_map(scene):
    fitter, wall, even = (
        Fitter(),
        flat_wall(),
        Prediction(np.full((210, 294), 0.125, np.float32), metric=True),
    )
    assert wall.infer(even, fitter) and scene.infer(even, fitter, mapped=False)
    assert not scene.infer(even, fitter)
    assert not wall.infer(even, fitter) and not scene.infer(even, fitter, mapped=False)


@pytest.mark.parametrize(("light", "grey"), [("sunny", False), ("overcast", False), ("overcast", True)])
@pytest.mark.parametrize("roll_deg", [0, 100])
def test_the_sky_stays_empty_whatever_depth_the_network_gives_it(light, grey, roll_deg):
    roll = make_pose(Rotation.from_euler("z", roll_deg, degrees=True).as_matrix(), np.zeros(3))
    scene = Scene(camera_at(4, 9, 5) @ roll, light, grey)
    sky = (scene.true_m == 0) & scene.picture.seen
    assert sky.mean() > 0.25
    # A relative model calls the farthest thing in view zero, so its fitted shift puts the sky there too.
    clipped = np.maximum(scene.bent(1, metric=True).inverse_depth - 1 / 12, 0)
    for prediction in (Prediction(clipped, metric=False), scene.bent(2, wall_like_sky=True)):
        frame = scene.infer(prediction)
        assert not frame.depth_m[sky].any() and scene.recall(frame, 0.5) > 0.8
    hover = scene.infer(scene.bent(3, metric=True, wall_like_sky=True), mapped=False)
    assert not hover.depth_m[sky].any() and hover.depth_m.any()


def test_with_nothing_to_fit_to_only_a_metric_model_maps_and_leaves_no_flying_pixels():
    scene = Scene(camera_at(-1, 6, 2))
    assert scene.infer(scene.bent(0), mapped=False) is None
    frame = scene.infer(scene.bent(0, metric=True, error=0.0), mapped=False)
    kept = frame.depth_m > 0
    assert kept[(scene.true_m > 0) & (scene.true_m < 8)].mean() > 0.75
    assert np.abs(frame.depth_m[kept] / scene.true_m[kept] - 1).max() < 0.1
    assert np.all(frame.sigma_m[kept] > 0.07 * frame.depth_m[kept])


def test_anchors_alone_give_a_relative_model_its_scale():
    scene, rng = Scene(), np.random.default_rng(0)
    rows, columns = rng.permutation(np.argwhere((scene.mapped_m > 0) & scene.picture.seen))[:150].T
    anchors = np.zeros(150, OBSERVATION)
    anchors["pixel"] = scene.keyframe.camera.project(scene.picture.rays[rows, columns].astype(float))
    anchors["depth_m"] = scene.true_m[rows, columns] * rng.normal(1, 0.01, 150)
    anchors["sigma_m"] = 0.01 * anchors["depth_m"]
    scene.keyframe = replace(scene.keyframe, observations=anchors)
    depth_m = scene.infer(scene.bent(0), mapped=False).depth_m
    assert np.mean(np.abs(depth_m - scene.true_m)[scene.mapped_m > 0] < 0.25) > 0.7


def test_the_last_fits_stand_in_only_for_a_steady_model_before_the_same_scene(scene):
    steady, jumpy = Fitter(), Fitter()
    scaled = [Prediction(40 * scene.bent(seed, metric=True).inverse_depth + 1, False) for seed in range(13)]
    for seed in range(12):
        assert scene.infer(scaled[seed], steady) and scene.infer(scene.bent(seed), jumpy)
    assert scene.recall(scene.infer(scaled[12], steady, mapped=False), 1.3) > 0.8
    assert scene.infer(Prediction(2 * scaled[12].inverse_depth, False), steady, mapped=False) is None
    assert scene.infer(scene.bent(11), jumpy, mapped=False) is None


def test_nothing_is_inferred_on_the_airframe():
    scene, mask = Scene(), np.full((240, 320), 255, np.uint8)
    mask[100:140, 140:180] = 0
    masked = replace(scene.keyframe, mask=cv2.imencode(".png", mask)[1].tobytes())
    scene.picture = Picture.of(prepare(masked, 320 * 240), scene.picture.up)
    depth_m, hidden = scene.infer(scene.bent(0)).depth_m, mask[::2, ::2] == 0
    assert not depth_m[hidden].any() and depth_m[grown(hidden, 8)].any()


class Watching:
    """A network that answers with the picture's own red."""

    def __init__(self):
        self.pictures = []

    def predict(self, rgb):
        self.pictures.append(rgb)
        return Prediction(rgb[..., 0].astype(np.float32), metric=False)


@pytest.mark.parametrize("roll_deg", [90, 180, 270])
def test_the_network_sees_an_upright_picture_and_its_answer_is_turned_back(roll_deg):
    roll = make_pose(Rotation.from_euler("z", roll_deg, degrees=True).as_matrix(), np.zeros(3))
    scene, network = Scene(camera_at(6, 12, 6) @ roll), Watching()
    prediction = predict(network, scene.photo, scene.picture)
    red, _, blue = network.pictures[0][:20].mean(axis=(0, 1))
    assert blue > red + 30
    assert np.array_equal(prediction.inverse_depth, scene.picture.rgb[..., 0])


def test_a_stored_prediction_is_small_and_true(scene):
    prediction = Prediction(resized(scene.bent(0).inverse_depth, scene.picture.view), metric=True)
    packed = pack(prediction)
    values, metric = unpack(packed, scene.picture)
    assert len(packed) < 25_000 and metric
    assert values == pytest.approx(prediction.inverse_depth, abs=1e-4 * float(values.max()))
    assert unpack(packed[:10], scene.picture) is None


def passes_of(scene, keyframes, stereo_yield=1.0, takes_s=0.0, answered=False):
    """The keyframes that get a pass, of four a second that all show this scene."""
    prior, network, passed, due = Prior(DepthSettings()), Watching(), [], None
    measured = (np.arange(10) < 10 * stereo_yield).astype(np.float32)
    for index in range(keyframes):
        now_s, key = index / 4, scene.keyframe.key._replace(keyframe=index)
        prior.add(replace(scene.keyframe, key=key), table([WHOLE] * (index + 1)))
        prior.follow_stereo(DepthFrame(key, 0, NO_VIEW, measured, measured, measured))
        if due and now_s >= due[0]:
            prior.accept(due[1], now_s)
            due = None
        if not due and (job := prior.take_job(network, now_s)):
            due = now_s + takes_s, job()
            passed += [due[1].keyframe.key.keyframe] if due[1] else []
        while answered and (wanted := prior.wanted_view()):
            assert prior.learn(replace(scene.model(scene.mapped_m), key=wanted[0])) is None
    return passed, prior.progress()


def test_passes_take_the_newest_keyframe_once_a_period_and_rest_as_long_as_they_ran(scene):
    assert passes_of(scene, 21)[0] == [0, 8, 16]
    assert passes_of(scene, 50, takes_s=3.0)[0] == [0, 24, 48]


def test_passes_grow_rare_without_blank_wall_unless_stereo_lacks_parallax():
    bricks = Scene(BRICKS)
    assert len(passes_of(bricks, 80)[0]) <= 3
    assert len(passes_of(bricks, 40, stereo_yield=0.1)[0]) == 5


def test_a_network_that_is_always_rejected_rests_and_is_named(scene):
    passed, progress = passes_of(scene, 120, answered=True)
    assert len(passed) <= 6 and progress == {"passes": len(passed), "warnings": [REJECTED]}


def test_a_lull_is_a_hover_and_not_a_slow_flight():
    quick, slow = Lull(), Lull()
    assert not quick.has_come(100.0)
    for index in range(6):
        quick.note_keyframe(0.3 * index)
        slow.note_keyframe(2.0 * index)
    assert not quick.has_come(2.9) and quick.has_come(3.1)
    assert not slow.has_come(13.0) and slow.has_come(17.0)
