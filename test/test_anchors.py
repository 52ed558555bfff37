"""Anchors from parallax, from a depth frame and from the model view, and the trap of the flat wall."""

import cv2
import numpy as np
import pytest

from cairn_core.camera import Pinhole
from cairn_core.measurements import Frame
from cairn_core.records import DepthFrame, Key, ModelView
from cairn_tracking import visual_inertial, window
from cairn_tracking.settings import TrackingSettings
from cairn_tracking.state import POSITION
from cairn_tracking.told_depths import look_up
from cairn_tracking.tracker import Tracker
from tracking_runs import TRUTH, blacked_out, seconds

VIEW = Pinhole(80, 60, 60.0, 60.0, 39.5, 29.5)


def image_of(kind, depth_m, view=VIEW, key=None):
    key, depth_m = key or Key(0, 0, 0), depth_m.astype(np.float32)
    if kind is ModelView:
        return ModelView(key, view, depth_m, 0.01 * depth_m, np.zeros((*depth_m.shape, 3), np.float32))
    return DepthFrame(key, 0, view, depth_m, 0.01 * depth_m, np.zeros((*depth_m.shape, 3), np.uint8))


def test_a_model_view_reaches_three_pixels_a_depth_frame_none_and_neither_tells_at_an_edge():
    depth_m = np.zeros((60, 80))
    depth_m[:, :20], depth_m[:, 20:40] = 4.0, 8.0
    points = (np.array([[10, 30], [21, 30], [42, 30], [43, 30], [-5, 30]]) - (39.5, 29.5)) / 60
    from_map, from_frame = (
        look_up(image_of(kind, depth_m), points, 1 / 60) for kind in (ModelView, DepthFrame)
    )
    assert from_map[:, 0] == pytest.approx([1 / 4, 0, 1 / 8, 0, 0])
    assert from_frame[:, 0] == pytest.approx([1 / 4, 0, 0, 0, 0])
    assert 1 / from_map[0, 1] >= 0.05 / 4  # never surer than the error that a whole image shares


class Flying:
    def __init__(self, stream):
        self.tracker, self._stream = Tracker(TRUTH.rig, TrackingSettings()), iter(stream)
        self.odometry, self.keyframes = [], []

    @property
    def odometer(self):
        return self.tracker._odometer

    def step(self):
        """One frame. Returns its keyframes."""
        step = next(steps[0] for m in self._stream if (steps := self.tracker.feed(m)))
        self.odometry += [step.odometry] * bool(step.odometry)
        self.keyframes += [keyframe for keyframe, _ in step.keyframes]
        return step.keyframes

    def until_keyframe_after(self, time_s):
        while not (self.step() and seconds(self.keyframes[-1]) > time_s):
            pass

    def true_image(self, kind, scale=1.0):
        keyframe = self.keyframes[-1]
        view = keyframe.camera.pinhole.resized(320, 240)
        distorted_m = TRUTH.render(TRUTH.world_from_camera(seconds(keyframe))).depth_m.astype(np.float32)
        depth_m = cv2.remap(distorted_m, *keyframe.camera.sources(view), cv2.INTER_NEAREST)
        return image_of(kind, scale * np.nan_to_num(depth_m, posinf=0.0), view, keyframe.key)

    def sideways_m(self, first):
        """How far each pose since that one has strayed along the wall."""
        own = np.array([o.odom_from_body for o in self.odometry[first:]])
        true = TRUTH.motion.pose(np.array([seconds(o) for o in self.odometry[first:]]))
        own, true = ((np.linalg.inv(poses[0]) @ poses)[:, 1, 3] for poses in (own, true))
        return np.abs(own - true)


@pytest.fixture
def hungry(monkeypatch):
    """As if no track had parallax yet, so that every image is taken up."""
    monkeypatch.setattr(visual_inertial, "_FEW_ANCHORS", 1.1)


@pytest.mark.parametrize("kind", [DepthFrame, ModelView])
def test_new_tracks_get_their_depth_from_an_image_and_no_vote_for_five_frames(stream, hungry, kind):
    flying = Flying(stream)
    flying.until_keyframe_after(6.0)
    while np.count_nonzero(flying.tracker._tracks.table["frames"] == 0) < 10:
        flying.until_keyframe_after(0.0)
    assert flying.tracker.take_wanted_views() == [flying.keyframes[-1].key]
    before = flying.odometer._anchors.depths.have_depth()
    flying.tracker.learn(flying.true_image(kind))
    anchors, table = flying.odometer._anchors, flying.tracker._tracks.table
    told = anchors.depths.have_depth() & ~before
    assert told.sum() >= 5
    assert (table["frames"][np.isin(table["id"], anchors.tracks[told])] == 0).all()
    assert np.median(1 / anchors.depths.inverse_depth[told]) == pytest.approx(6.0, abs=0.7)


def test_a_map_of_the_wrong_size_gives_way_to_parallax(stream, hungry):
    flying = Flying(stream)
    flying.until_keyframe_after(5.0)
    first = len(flying.odometry) - 1
    while seconds(flying.keyframes[-1]) < 10.0:
        flying.tracker.learn(flying.true_image(ModelView, scale=1.15))
        flying.until_keyframe_after(0.0)
    assert flying.sideways_m(first).max() < 0.05  # of 6 m; 15 % would be 0.9


def test_no_anchor_is_made_while_the_pose_is_unconfirmed(stream, hungry, monkeypatch):
    flying = Flying(blacked_out(stream, 6.5, 8.0))
    while not flying.odometry or seconds(flying.odometry[-1]) < 7.0:
        flying.step()
    monkeypatch.setattr(window.Window, "tell", lambda *_: pytest.fail("an anchor was looked up"))
    flying.tracker.learn(flying.true_image(ModelView))


def test_on_a_flat_wall_a_pose_pushed_half_a_metre_sideways_comes_back(stream, hungry):
    """The map goes on offering a surfel for every track, wherever the pose has drifted to."""
    flying = Flying(stream)
    flying.until_keyframe_after(6.0)
    first = len(flying.odometry) - 1
    pushed = flying.odometer.state.copy()
    pushed[POSITION] += 0.5 * flying.odometry[-1].odom_from_body[:3, 1]
    flying.odometer._reckoning.state = pushed
    flat = np.full((240, 320), 6.0)
    while seconds(flying.odometry[-1]) < 9.0:
        keyframe = flying.keyframes[-1]
        flying.tracker.learn(
            image_of(ModelView, flat, keyframe.camera.pinhole.resized(320, 240), keyframe.key)
        )
        flying.step()
    assert flying.sideways_m(first).max() < 0.04


def test_a_repeated_picture_does_not_stop_the_pose(stream):
    """A driver that repeats its last picture: every track agrees that the camera has not moved."""
    frozen = next(m for m in stream if isinstance(m, Frame) and seconds(m) > 7.0)
    flying = Flying(
        Frame(m.stamp_ns, frozen.grey, frozen.photo) if isinstance(m, Frame) and 7.0 < seconds(m) < 8.0 else m
        for m in stream
    )
    flying.until_keyframe_after(6.0)
    first = len(flying.odometry) - 1
    flying.until_keyframe_after(10.0)
    assert flying.sideways_m(first).max() < 0.1
