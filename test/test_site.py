"""The facade's frame, its walls and the crop."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from buildings import LAWN, block, cameras_before, front, house, panel, source_of, surfels_of
from cairn_core.geometry import make_pose, transform_points
from cairn_core.surfels import join
from cairn_core.walls import find_walls
from cairn_export.site import find_site

CAMERAS = cameras_before(front((0, 6), (0, 4), 0, None))
Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])


@pytest.mark.parametrize(
    "angles_deg", [(0, 0, 140), (90, 0, 0), (25, 0, 70), (0, 30, 0), (0, 90, 0), (0, 180, 20)]
)
def test_the_wall_stands_upright_from_its_bottom_corner_in_any_world(angles_deg):
    world = make_pose(Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix(), np.array([30, -7, 2]))
    site = find_site(source_of(surfels_of(house()), CAMERAS, map_from_world=world))
    facade_from_world = site.facade_from_map @ world
    np.testing.assert_allclose(facade_from_world[:3, :3], Y_UP, atol=0.004)
    np.testing.assert_allclose(facade_from_world[:3, 3], 0, atol=0.05)
    (wall,) = site.walls
    assert (wall.width_m, wall.height_m) == pytest.approx((6, 4), abs=0.1)


def test_a_camera_on_its_side_does_not_lay_the_wall_down():
    rolled = CAMERAS @ make_pose(Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.zeros(3))
    np.testing.assert_allclose(
        find_site(source_of(surfels_of(house()), rolled)).facade_from_map[:3, :3], Y_UP, atol=0.004
    )


def test_ground_neighbours_and_floaters_go_and_a_porch_with_its_step_stays():
    wall = [front((0, 6), (0, 4), 0, LAWN)]
    porch = [
        front((2, 4), (0.1, 0.3), -1.2, LAWN),
        panel((2, -1.2, 0.3), (2, 0, 0), (0, 1.2, 0), LAWN),
        front((2, 2.3), (0.3, 2.5), -1.1, LAWN),
    ]
    others = [
        panel((-3, -3, -0.1), (12, 0, 0.18), (0, 3, 0), LAWN),  # sloping ground
        front((8, 11), (0, 4), 0, LAWN),  # the next house
        front((-4, 10), (0, 8), 12, LAWN),  # one far behind
        front((5, 5.3), (2, 2.3), -1, LAWN),  # a floater
    ]
    building, rest = surfels_of(wall + porch), surfels_of(others, 0.06)
    building["views"] = np.where(building["position_m"][:, 2] < 0.12, 3, 4)  # its foot may go with the ground
    rest["views"] = 5
    kept = find_site(source_of(join([building, rest]), CAMERAS)).surfels["views"]
    assert (kept == 4).sum() == (building["views"] == 4).sum() and not (kept == 5).any()


def test_each_wall_of_a_crooked_block_has_a_frame_and_the_first_flown_leads():
    corners = [(0, 0), (5, 0), (7, 4), (0, 4.5), (0, 0)]
    panels = block(corners)
    site = find_site(source_of(surfels_of(panels, 0.05), np.vstack([cameras_before(p, 3.0) for p in panels])))
    ends = [
        transform_points(
            np.linalg.inv(site.facade_from_map) @ w.facade_from_wall, np.outer(w.ends_m, (1, 0, 0))
        )
        for w in site.walls
    ]
    found = [np.round(pair[:, :2], 1).tolist() for pair in ends]
    assert found[0] == [[0, 0], [5, 0]]
    assert sorted(found) == sorted([list(a), list(b)] for a, b in pairwise(corners))


def test_a_wall_that_steps_back_is_one_wall_however_it_is_thinned():
    surfels = surfels_of(block([(0, 0), (3, 0), (3, 1.5), (6, 1.5)]))
    site = find_site(source_of(surfels, CAMERAS))
    assert [round(wall.width_m) for wall in site.walls] == [6]
    assert [len(find_walls(surfels[::every], CAMERAS)) for every in (1, 7, 41)] == [1, 1, 1]


@pytest.mark.parametrize("count", [0, 50, None])
def test_a_field_has_no_facade(count):
    field = surfels_of([panel((0, -3, 0), (6, 0, 0), (0, 6, 0), LAWN)], 0.1)[:count]
    assert find_site(source_of(field, CAMERAS)) is None
