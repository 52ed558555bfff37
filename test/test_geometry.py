"""What must hold of any poses. scipy is the oracle."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

from cairn_core.geometry import interpolate, invert, make_pose, pose_from_row, row_from_pose, transform_points


def vectors(length, reach):
    return st.tuples(*[st.floats(-reach, reach, width=32)] * length).map(np.array)


# Zeros are drawn often, and give the half turns at which a careless conversion divides by nothing.
rotations = vectors(4, 1).filter(lambda q: np.linalg.norm(q) > 0.1).map(Rotation.from_quat)
poses = st.builds(make_pose, rotations.map(Rotation.as_matrix), vectors(3, 1000))
stacks = st.lists(poses, max_size=4).map(lambda each: np.reshape(each, (-1, 4, 4)))


@given(stacks)
def test_inverting_is_the_matrix_inverse(a_from_b):
    assert_allclose(invert(a_from_b), np.linalg.inv(a_from_b), atol=1e-9)


@given(poses, poses, vectors(3, 1000))
def test_a_product_moves_a_point_as_its_factors_do_in_turn(a_from_b, b_from_c, point_c):
    in_turn = transform_points(a_from_b, transform_points(b_from_c, point_c[None]))[0]
    assert_allclose(in_turn, (a_from_b @ b_from_c @ [*point_c, 1])[:3], atol=1e-9)


@given(stacks)
def test_rows_give_their_poses_back_and_hold_unit_quaternions(stack):
    rows = row_from_pose(stack)
    assert_allclose(pose_from_row(rows), stack, atol=1e-12)
    assert_allclose(np.linalg.norm(rows[:, 3:], axis=1), 1)


@given(rotations)
def test_a_row_has_w_last(rotation):
    row = row_from_pose(make_pose(rotation.as_matrix(), np.array([1, 2, 3])))
    assert row[:3].tolist() == [1, 2, 3]
    assert_allclose(abs(row[3:] @ rotation.as_quat()), 1)


@given(poses, vectors(3, 1.75), vectors(3, 10), st.floats(0, 1))
def test_interpolating_is_straight_and_turns_the_short_way(before, turn_rad, step_m, share):
    after = before @ make_pose(Rotation.from_rotvec(turn_rad).as_matrix(), step_m)
    between = interpolate(before, after, share)
    turning = Slerp([0, 1], Rotation.from_matrix([before[:3, :3], after[:3, :3]]))
    assert_allclose(between[:3, :3], turning(share).as_matrix(), atol=1e-9)
    assert_allclose(between[:3, 3], (1 - share) * before[:3, 3] + share * after[:3, 3], atol=1e-9)
