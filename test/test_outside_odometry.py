"""An autopilot's messages as outside poses."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from autopilot import IMU_FROM_BASE, TRUTH, flown, odometry
from cairn_core.geometry import invert, make_pose
from cairn_core.outside_odometry import OutsideOdometry

SHIFT = make_pose(np.eye(3), np.array([0.0, 0.0, 0.4]))


def decoded(messages):
    stream = OutsideOdometry(("fcu_odom", "base_link"), invert(IMU_FROM_BASE))
    return [stream.decode(message) for _, message in messages]


def turn_on_the_spot(time_s, angle_deg):
    turn, at = Rotation.from_euler("z", angle_deg, degrees=True), TRUTH.motion.pose(time_s)[:3, 3]
    return make_pose(turn.as_matrix(), at - turn.apply(at))


@pytest.mark.parametrize("rate_hz", [10, 30, 100])
@pytest.mark.parametrize("jump", [SHIFT, turn_on_the_spot(6.0, 15)], ids=["shift", "turn"])
def test_a_reset_is_counted_once_and_where_it_happened(rate_hz, jump):
    messages = flown(rate_hz, 6.0, jump)
    poses = decoded(messages)
    assert [pose.resets for pose in poses] == [time_s > 6.0 for time_s, _ in messages]
    assert poses[20].odom_from_body == pytest.approx(TRUTH.motion.pose(messages[20][0]))


@pytest.mark.parametrize("rate_hz", [10, 100])
def test_noise_losses_and_disorder_are_no_reset(rate_hz):
    random = np.random.default_rng(0)
    messages = [pair for pair in flown(rate_hz) if random.random() > 0.2 and not 4.0 < pair[0] < 6.0]
    for _, message in messages:
        message.pose.pose.position.x += random.normal(0, 0.02)
    messages[50:50] = [messages[49], messages[45], (0, odometry(0.0, np.full(7, np.nan)))]
    assert {pose.resets for pose in decoded(messages) if pose} == {0}


def test_invalid_poses_are_left_out_and_a_long_run_of_them_is_a_reset():
    messages = [(t, odometry(t, np.zeros(7)) if t < 1 or 4 < t < 6 else m) for t, m in flown(10)]
    messages[20] = 0, odometry(2.0, [0.0] * 6 + [1.0], "another_frame")
    counts = [pose and pose.resets for pose in decoded(messages)]
    assert counts[:70] == [None] * 10 + [0] * 10 + [None] + [0] * 19 + [None] * 20 + [1] * 10


def test_poses_far_from_their_origin_are_refused_with_the_remedy():
    stream = OutsideOdometry(("fcu_odom", "base_link"), np.eye(4))
    assert stream.decode(odometry(0.0, [5e5, 5.3e6, 450, 0, 0, 0, 1])) is None
    assert "5,300 km from their origin" in stream.too_far and "Subtract a point" in stream.too_far
    assert stream.decode(odometry(0.1, [5, 53, 4, 0, 0, 0, 1])) and not stream.too_far
