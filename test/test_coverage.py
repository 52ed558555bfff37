"""Coverage, on made-up walls whose gaps are known exactly. Walls stand on y = 0, and are flown from -y."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.coverage.following import Follower
from cairn_core.coverage.picture import COLOURS, annotated
from cairn_core.coverage.plain import THUMBNAIL, Photos
from cairn_core.coverage.sheet import sheet
from cairn_core.coverage.sight import count_looks
from cairn_core.coverage.wall import State, cover_walls
from cairn_core.geometry import invert, make_pose, transform_points
from cairn_core.records import NO_VIEW
from cairn_core.surfels import join, moved, select
from cairn_core.walls import Wall
from page_scans import UPRIGHT, VIEW, facade, flown, inside, rows
from surfel_scenes import wall as flat


def edges(coverage, box):
    corners = [[box.left_m, box.top_m + box.height_m, 0], [box.left_m + box.width_m, box.top_m, 0]]
    return transform_points(coverage.wall.map_from_wall, np.array(corners))[:, ::2].T.ravel()


def state_at(coverage, x_m, z_m):
    x_m, y_m, _ = transform_points(invert(coverage.wall.map_from_wall), np.array([x_m, 0, z_m]))
    frame, (height, width) = coverage.frame, coverage.states.shape
    row, column = (y_m - frame.top_m) / frame.height_m * height, (x_m - frame.left_m) / frame.width_m * width
    return coverage.states[int(row), int(column)]


@pytest.mark.parametrize(
    ("size_m", "strip", "cameras"),
    [
        ((14, 13), (0, 14, 6, 7), rows(14, 3, 10)),
        ((14, 30), (0, 14, 6, 24), rows(14, 3, 27)),
        ((20, 9), (8, 12, 0, 9), flown((4, 0, 4, 9), (16, 0, 16, 9))),
    ],
    ids=["narrow", "bands far apart", "between columns"],
)
def test_a_skipped_strip_is_the_one_gap(size_m, strip, cameras):
    (coverage,) = cover_walls(facade(*size_m, [np.add(strip, [-0.01, 0.01, -0.01, 0.01])]), cameras, VIEW)
    (gap,) = coverage.gaps
    assert gap.state == State.UNSEEN
    assert edges(coverage, gap.box) == pytest.approx(strip, abs=0.3)
    assert coverage.share(State.UNSEEN) == pytest.approx(
        np.prod(np.diff(strip)[::2]) / np.prod(size_m), abs=0.03
    )
    picture = annotated(coverage, drone_map_m=cameras[-1, :3, 3])
    assert (picture == COLOURS[State.UNSEEN]).all(2).mean() > coverage.share(State.UNSEEN) / 3


def test_panes_and_the_sky_over_a_low_wing_are_no_gaps():
    panes = [(x, x + 1.5, 2, 4.2) for x in (1, 5, 9, 13)]
    surfels = facade(16, 16, [*panes, (6, 17, 7, 17)])
    cameras = np.concatenate(
        [rows(16, 2, 6), rows(3, 11, 15)]
    )  # the sky over the wing was seen only low down
    (coverage,) = cover_walls(surfels, cameras, VIEW)
    assert (coverage.gaps, coverage.open_sides) == ([], [])
    assert (state_at(coverage, 5.7, 3), state_at(coverage, 13, 14)) == (State.GLASS, State.OUTSIDE)


def test_a_map_that_falls_short_of_the_view_is_not_taken_for_a_roof_line():
    # The low row filmed up to 5.9 m, but the last of that is blank, or has yet to be measured.
    cameras = np.concatenate([rows(20, 3), rows(6, 9)])
    (coverage,) = cover_walls(facade(20, 12, [(10, 21, 5.2, 13)]), cameras, VIEW)
    assert edges(coverage, coverage.gaps[0].box) == pytest.approx((10, 20, 5.2, 12), abs=0.3)
    assert "top" in cover_walls(facade(20, 5.2), rows(20, 3), VIEW)[0].open_sides
    assert "right" in cover_walls(facade(17.2, 6), rows(14, 2, 4), VIEW)[0].open_sides


def test_an_edge_past_which_no_camera_looked_is_open_unless_it_is_the_ground():
    ground = moved(make_pose(np.diag([1.0, -1, -1]), np.array([7, -1.5, 0])), flat(14, 3, 0.1))
    assert cover_walls(facade(14, 6), rows(14, 3), VIEW)[0].open_sides == ["top", "bottom"]
    assert cover_walls(join([facade(14, 6), ground]), rows(14, 3), VIEW)[0].open_sides == ["top"]


@pytest.mark.parametrize("fault", ["inferred", "uncertain", "blank"])
def test_what_is_guessed_uncertain_or_blank_is_weak(fault):
    surfels, patch = facade(14, 8), (4, 9, 2, 6)
    there = inside(surfels["position_m"], patch)
    surfels["inferred"][there] = fault == "inferred"
    surfels["sigma_m"][there] = 0.12 * (fault == "uncertain")
    (coverage,) = cover_walls(select(surfels, ~there | (fault != "blank")), rows(14, 2, 6), VIEW)
    (gap,) = coverage.gaps
    assert gap.state == State.WEAK
    assert edges(coverage, gap.box) == pytest.approx(patch, abs=0.3)


BLUE, OVERCAST, CREAM, GREY = (120, 170, 230), (240, 240, 240), (205, 190, 160), (170, 170, 170)


@pytest.mark.parametrize(
    ("blank", "colour", "sky"),
    [
        ((5, 10, 0, 9), GREY, OVERCAST),
        ((10, 14, 0, 9), CREAM, BLUE),
        ((0, 14, 5, 9), GREY, OVERCAST),
        ((0, 14, 5, 9), OVERCAST, OVERCAST),
        ((10, 14, 0, 9), BLUE, BLUE),
    ],
    ids=["the middle", "an end", "the upper floor", "only sky above", "only sky beside"],
)
def test_the_photos_tell_blank_wall_with_nothing_above_it_from_the_sky(blank, colour, sky):
    cameras, rays = rows(14, 2, 7), VIEW.resized(*THUMBNAIL).rays(*np.mgrid[:48, :64]) @ UPRIGHT.T

    def thumbnail(row):
        places_m = cameras[row, :3, 3] + 6 * rays
        rgb = np.where(rays[..., 2:] > 0, sky, (70, 120, 50)).astype(np.uint8)
        built, there = inside(places_m, (0, 14, 0, 9)), inside(places_m, blank)
        rgb[built & ~there] = np.random.default_rng(row).integers(60, 160, ((built & ~there).sum(), 3))
        rgb[there & (colour != sky)] = colour
        return rgb

    surfels = facade(14, 9, [np.add(blank, [-0.01, 0.01] * 2)])
    (coverage,) = cover_walls(surfels, cameras, VIEW, Photos(cameras, thumbnail))
    found = [(gap.state, edges(coverage, gap.box)) for gap in coverage.gaps]
    assert found == [(State.WEAK, pytest.approx(blank, abs=0.5))] * (colour != sky)


def test_a_thinned_cloud_has_only_its_true_holes():
    surfels = facade(30, 14, [(-1, 31, 6, 8)])
    kept = select(surfels, np.random.default_rng(0).random(len(surfels)) < 0.04)  # 16 for each square metre
    (coverage,) = cover_walls(kept, rows(30, 3, 11), VIEW)
    (gap,) = coverage.gaps
    assert edges(coverage, gap.box) == pytest.approx((0, 30, 6, 8), abs=0.5)
    assert coverage.area_m2(State.GLASS) < 1


def test_looks_are_those_of_projecting_every_cell():
    rng = np.random.default_rng(0)
    turns = Rotation.from_rotvec(rng.normal(0, 0.1, (20, 3))).as_matrix()
    cameras = make_pose(turns, rng.normal([0, 0, -6], 1, (20, 3)))
    x_m, y_m = np.linspace(-9, 9, 50), np.linspace(-7, 7, 40)
    cells = np.stack([*np.meshgrid(x_m, y_m), np.zeros((40, 50))], -1).reshape(-1, 3)
    seen = np.array([transform_points(invert(camera), cells) for camera in cameras])
    expected = (np.abs(seen[..., :2] / seen[..., 2:]) < 0.97 * np.array([320, 240]) / 480).all(2).sum(0)
    counted = count_looks(Wall(np.eye(4), 1.0, 6.0), cameras, VIEW, x_m, y_m)
    assert np.mean(counted.ravel() == expected) > 0.98


def test_in_flight_a_wall_keeps_its_frame_and_the_faced_one_is_followed():
    front, follower, cameras = facade(20, 6), Follower(), rows(20, 3)
    frames = []
    for flown_to in range(10, 61, 5):
        seen = select(front, front["position_m"][:, 0] < cameras[flown_to - 1, 0, 3] + 4)
        follower.update(seen, cameras[:flown_to], VIEW)
        frames.append(follower.coverages[follower.faced].wall.map_from_wall)
    assert np.ptp(frames, axis=0).max() < 0.05

    # Round the corner, where the new wall is as yet a thirtieth of the map.
    turn = make_pose(Rotation.from_euler("z", 90, degrees=True).as_matrix(), np.array([20.0, 0, 0]))
    both = join([front, moved(turn, facade(2, 2))])
    follower.update(both, np.concatenate([cameras, turn @ rows(1, 1)]), VIEW)
    assert (list(follower.coverages), follower.faced) == ([1, 2], 2)
    assert follower.coverages[2].wall.map_from_wall[:3, 2] == pytest.approx([-1, 0, 0], abs=0.02)
    follower.update(both, np.concatenate([cameras, turn @ rows(1, 1), cameras[::-1]]), VIEW)
    assert follower.faced == 1


def test_the_way_between_two_batteries_is_not_drawn_as_flown():
    cameras = rows(14, 2, 6)
    tracks = sheet(cover_walls(facade(14, 8), cameras, VIEW)[0], cameras)["tracks"]
    assert [np.ptp(track, axis=0).round().tolist() for track in tracks] == [[14, 0], [14, 0]]


def test_a_wall_is_covered_before_any_depth_frame_has_told_the_lens():
    cameras = rows(14, 3)
    photos = Photos(cameras, lambda _: np.zeros((48, 64, 3), np.uint8))
    assert len(cover_walls(facade(14, 6), cameras, NO_VIEW, photos)) == 1


def test_with_no_wall_there_is_no_coverage():
    follower = Follower()
    for surfels in (join([]), facade(0.2, 0.2), moved(make_pose(np.eye(3), np.zeros(3)), flat(5, 5, 0.1))):
        follower.update(surfels, rows(1, 1), VIEW)
        assert follower.faced is None
