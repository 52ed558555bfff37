"""Fusion, fed with noisy depth frames of a wall at z = 5 m in `map`, seen along z."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial import KDTree

from cairn_core.camera import Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import DepthFrame, Key, KeyframePoses
from cairn_core.surfels import gather
from cairn_fusion.fusion import Fusion
from cairn_fusion.outbox import Outbox
from cairn_fusion.samples import samples_of
from cairn_fusion.settings import FusionSettings

VIEW = Pinhole(80, 60, 100.0, 100.0, 39.5, 29.5)
PIXELS = VIEW.width * VIEW.height
WALL_M = 5.0


class Flight:
    def __init__(self, **settings):
        self.fusion, self.rng = Fusion(FusionSettings(**settings)), np.random.default_rng(0)
        self.poses = KeyframePoses(1, 0, np.empty(0, np.int32), np.empty((0, 4, 4)))

    def look(
        self,
        x_m=0.0,
        z_m=0.0,
        wall_m=WALL_M,
        box_m=None,
        sigma_m=0.01,
        noise=1.0,
        grey=100,
        segment=0,
        hole=None,
    ):
        """Fuse a new keyframe's frame. A box at `box_m` fills the middle of the view.

        With `hole`, the upper half has that grey and no depth, except on the box.
        """
        table = np.vstack([self.poses.map_from_camera, [make_pose(np.eye(3), np.array([x_m, 0, z_m]))]])
        self.poses = KeyframePoses(1, len(table), np.append(self.poses.segments, segment), table)
        depth_m = np.full((VIEW.height, VIEW.width), wall_m - z_m)
        rgb = np.full((*depth_m.shape, 3), grey, np.uint8)
        if hole is not None:
            depth_m[:30], rgb[:30] = np.nan, hole
        if box_m:
            depth_m[20:40, 30:50], rgb[20:40, 30:50] = box_m - z_m, 40
        depth_m = (depth_m + self.rng.normal(0, noise * sigma_m, depth_m.shape)).astype(np.float32)
        frame = DepthFrame(
            Key(1, segment, len(table) - 1), 0, VIEW, depth_m, np.full_like(depth_m, sigma_m), rgb
        )
        self.fusion.set_poses(self.poses)
        self.fusion.integrate(frame)
        return frame

    def guess(self, wall_m, keyframe=None, grey=200):
        """Fuse an inferred frame of half the size, by default for a new keyframe that measured nothing."""
        key = self.look(wall_m=0.0, noise=0).key if keyframe is None else Key(1, 0, keyframe)
        depth_m, rgb = np.full((30, 40), wall_m, np.float32), np.full((30, 40, 3), grey, np.uint8)
        frame = DepthFrame(
            key, 0, Pinhole(40, 30, 50.0, 50.0, 19.5, 14.5), depth_m, 0.07 * depth_m, rgb, True
        )
        self.fusion.integrate(frame)
        return frame

    def shown(self, segment=0):
        return gather(self.fusion.submaps(), self.poses, segment)

    def held(self):
        return sum(len(submap.surfels) for submap in self.fusion.submaps())


def test_samples_of_a_tilted_plane_match_geometry():
    normal = np.array([0.48, -0.36, -0.8])
    v, u = np.indices((VIEW.height, VIEW.width))
    rays = np.stack([u, v, np.ones_like(u)], -1) @ np.linalg.inv(VIEW.matrix).T
    depth_m = (-4 / (rays @ normal)).astype(np.float32)
    depth_m[30, 40:43] = 0, np.nan, np.inf
    rgb = np.zeros((*u.shape, 3), np.uint8)
    samples = samples_of(DepthFrame(Key(0, 0, 0), 0, VIEW, depth_m, np.full_like(depth_m, 0.02), rgb))

    known = samples["views"] == 1
    assert known.sum() == PIXELS - 3
    np.testing.assert_allclose(samples["position_m"][known], rays[known] * depth_m[known, None], atol=1e-5)
    np.testing.assert_allclose(
        samples["sigma_m"][known], 0.02 * np.linalg.norm(rays[known], axis=1), rtol=1e-5
    )
    assert (samples["normal"][3:-3, 3:-3][known[3:-3, 3:-3]] @ normal).min() > 0.999


def test_a_match_is_the_mean_by_inverse_variance_along_the_ray():
    flight, depths_m, sigmas_m, greys = Flight(), np.array([5.0, 5.04]), np.array([0.02, 0.01]), [10, 250]
    for wall_m, sigma_m, grey in zip(depths_m, sigmas_m, greys, strict=True):
        first = samples_of(flight.look(wall_m=wall_m, sigma_m=sigma_m, noise=0, grey=grey)).ravel()
    surfels, weights = flight.shown(), sigmas_m**-2
    rays = first["position_m"] / first["position_m"][:, 2:]

    np.testing.assert_allclose(surfels["position_m"], rays * np.average(depths_m, weights=weights), atol=1e-4)
    np.testing.assert_allclose(
        surfels["sigma_m"], weights.sum() ** -0.5 * np.linalg.norm(rays, axis=1), rtol=1e-4
    )
    assert (surfels["rgb"] == round(np.average(greys, weights=weights))).all()


def test_one_view_or_a_useless_sigma_shows_nothing():
    once, vague = Flight(), Flight()
    key = once.look().key
    for _ in range(3):
        vague.look(sigma_m=1.0, noise=0)
    assert once.held() == vague.held() == PIXELS
    assert len(once.shown()) == len(once.fusion.cloud()) == len(vague.shown()) == 0
    assert not once.fusion.model_view(key, VIEW).depth_m.any()


def test_a_glimpse_shows_a_wall_until_the_cloud_has_it():
    flight, vague = Flight(), Flight()
    flight.look(x_m=2.0)
    glimpse = flight.fusion.glimpse(997)
    assert 990 < len(glimpse) <= 997
    np.testing.assert_allclose(np.median(glimpse["position_m"], axis=0), [2, 0, WALL_M], atol=0.3)
    flight.look(x_m=2.0)
    assert len(flight.fusion.glimpse(PIXELS)) < 0.02 * PIXELS < len(flight.fusion.cloud())
    vague.look(sigma_m=1.0)
    assert not len(vague.fusion.glimpse(100))


@pytest.mark.parametrize("deaf", [range(0), range(8), range(3, 12), range(20)])
def test_the_map_is_sent_in_parts_and_a_follower_that_missed_some_catches_up(deaf):
    flight, held, revision = Flight(), {99: b"of an earlier fusion"}, 7
    outbox, sizes = Outbox(flight.fusion.update, first_revision=1000), []

    def apply(update):
        sizes.append(len(update.changed))
        for keyframe in update.removed:
            held.pop(keyframe, None)
        held.update((submap.key.keyframe, submap.surfels.tobytes()) for submap in update.changed)
        return update.revision

    places_m = [0, 0, 3, 3, 6, 6, 9, 9, *[0] * 6]
    for step in range(30):
        if step < len(places_m):
            flight.look(x_m=places_m[step], wall_m=WALL_M + 2 * (step > 7))  # then the first wall goes
            outbox.note(flight.fusion.take_changes())
        update = outbox.take(1)
        if step in deaf:
            continue
        if update and update.revision == revision + 1:
            revision = apply(update)
        else:
            held = held if outbox.knows(revision) else {}
            revision = apply(outbox.since(revision, 1))
    assert held == {submap.key.keyframe: submap.surfels.tobytes() for submap in flight.fusion.submaps()}
    assert max(sizes) == 1 and outbox.take(1) is None
    assert len(outbox.since(0, 0).changed) == len(held) > 3


def test_ten_passes_that_disagree_by_centimetres_leave_one_wall_that_stops_growing():
    flight, counts = Flight(), []
    for _ in range(10):
        wall_m = WALL_M + flight.rng.uniform(-0.025, 0.025)
        for x_m in np.linspace(0, 6, 13) + flight.rng.uniform(0, 0.05):
            flight.look(x_m, wall_m=wall_m)
        counts.append((flight.held(), len(flight.fusion.submaps())))
    assert counts[-1][0] < 1.1 * counts[0][0]
    assert counts[-1][1] == counts[1][1] <= counts[0][1] + 1
    assert flight.shown()["position_m"][:, 2].std() < 0.008


@pytest.mark.parametrize("shift_m", [-0.4, -0.1, 0.1, 1.0])
def test_a_wall_that_turns_out_to_be_elsewhere_is_replaced_not_doubled(shift_m):
    flight = Flight()
    for wall_m in [WALL_M] * 10 + [WALL_M + shift_m] * 8:
        flight.look(wall_m=wall_m, noise=0.2)
    assert flight.held() == PIXELS
    np.testing.assert_allclose(flight.shown()["position_m"][:, 2], WALL_M + shift_m, atol=0.01)


def test_what_stood_before_the_wall_goes_but_the_wall_it_hid_stays():
    flight = Flight()
    for box_m in [None] * 3 + [3.0] * 20:
        flight.look(box_m=box_m)
    depths_m = flight.shown()["position_m"][:, 2]
    assert (depths_m < 4).sum() > 350
    assert (depths_m > 4).sum() > 0.98 * PIXELS
    for _ in range(3):
        flight.look()
    assert flight.shown()["position_m"][:, 2].min() > 4.9


def past_a_screen(flight, x_m):
    """The screen stands 0.48 m before the wall, from x = 0 on."""
    tangents = (np.arange(VIEW.width) - VIEW.cx) / VIEW.fx
    flight.look(x_m, wall_m=np.where(x_m + 4.52 * tangents > 0, 4.52, WALL_M), noise=0.2)


def behind_the_screen(flight):
    x_m, _, z_m = flight.shown()["position_m"].T
    return np.count_nonzero((x_m > 0) & (z_m > 4.9))


def test_a_wall_that_was_seen_past_the_edge_of_a_screen_stays_behind_it():
    flight = Flight()
    for _ in range(3):
        past_a_screen(flight, -1.7)
    seen = behind_the_screen(flight)
    for _ in range(8):
        past_a_screen(flight, 1.8)
    assert behind_the_screen(flight) == seen > 150


def test_the_far_side_of_a_building_is_left_alone():
    flight = Flight()
    near = flight.look()
    flight.fusion.take_update()
    behind = make_pose(np.diag([-1.0, 1, -1]), np.array([0, 0, 2 * WALL_M + 8]))
    table = np.stack([np.eye(4), behind])
    flight.fusion.set_poses(KeyframePoses(1, 2, np.zeros(2, np.int32), table))
    flight.fusion.integrate(dataclasses.replace(near, key=Key(1, 0, 1)))
    assert [submap.key.keyframe for submap in flight.fusion.take_update().changed] == [1]


def test_fine_replaces_coarse_at_once_and_coarse_leaves_fine_alone():
    def middle():
        surfels = flight.shown()
        return surfels[(np.abs(surfels["position_m"][:, :2]) < 0.4).all(1)]

    flight = Flight()
    for z_m in (0, 0, 3.4):
        flight.look(z_m=z_m, sigma_m=0.001)
    fine = middle()
    assert fine["radius_m"].max() < 0.015
    assert len(fine) > 0.95 * (0.8 / 0.016) ** 2
    for _ in range(10):
        flight.look(z_m=-5, sigma_m=0.03)
    assert len(middle()) == pytest.approx(len(fine), rel=0.02)


def test_updates_hold_only_what_was_in_view_and_rebuild_the_map():
    flight, copy = Flight(), {}
    for keyframe, x_m in enumerate([0, 0.5, 20, 20.5]):
        flight.look(x_m)
        update = flight.fusion.take_update()
        assert update.newest.keyframe == keyframe
        assert [submap.key.keyframe for submap in update.changed] == [0 if x_m < 10 else 2]
        copy |= {submap.key: (submap.surfels, submap.surfels.tobytes()) for submap in update.changed}
    assert {key: held for key, (_, held) in copy.items()} == {
        submap.key: submap.surfels.tobytes() for submap in flight.fusion.submaps()
    }
    assert update.samples == 4 * PIXELS
    assert not flight.fusion.take_update().changed

    for _ in range(4):
        flight.look(0.25, z_m=-0.5, wall_m=9, noise=0)
        flight.look(0.25, z_m=-1.5, wall_m=9, noise=0)
    assert flight.fusion.take_update().removed == [0]
    assert all(surfels.tobytes() == held for surfels, held in copy.values())


def test_the_map_moves_with_its_keyframes_and_ignores_repeats_and_stale_poses():
    flight = Flight()
    flight.look()
    frame, before, stale = flight.look(), flight.shown(), flight.poses
    flight.fusion.integrate(frame)
    assert flight.shown().tobytes() == before.tobytes()

    table = make_pose(np.eye(3), np.array([0, 0, 2.0])) @ stale.map_from_camera
    flight.fusion.set_poses(dataclasses.replace(stale, revision=9, map_from_camera=table))
    flight.fusion.set_poses(stale)
    np.testing.assert_allclose(
        flight.fusion.cloud()["position_m"], before["position_m"] + [0, 0, 2], atol=1e-5
    )
    assert np.median(flight.fusion.model_view(frame.key, VIEW).depth_m) == pytest.approx(WALL_M, abs=0.01)

    flight.fusion.set_poses(dataclasses.replace(stale, scan=2))
    assert not flight.fusion.submaps()


def test_segments_stay_apart_and_the_cloud_keeps_its_budget():
    flight = Flight(cloud_points=1000)
    for segment in [0] * 2 + [1] * 9:
        flight.look(wall_m=WALL_M + segment, segment=segment)
    assert len(flight.shown(0)) > 0.98 * PIXELS
    cloud = flight.fusion.cloud()
    assert 950 < len(cloud) <= 1000
    assert cloud["position_m"][:, 2].min() > WALL_M + 0.9


def test_a_model_view_is_empty_until_a_depth_frame_has_set_its_size():
    fusion = Fusion(FusionSettings())
    fusion.set_poses(KeyframePoses(1, 1, np.zeros(1, np.int32), np.eye(4)[None]))
    view = fusion.model_view(Key(1, 0, 0))
    assert view.depth_m.shape == view.sigma_m.shape == view.normal.shape[:2] == (0, 0)


def test_segments_that_the_table_joins_become_one_map():
    flight = Flight()
    for segment, x_m in ((0, 0.0), (0, 0.0), (1, 2.0), (1, 2.0)):
        frame = flight.look(x_m=x_m, segment=segment)
    flight.poses = dataclasses.replace(flight.poses, segments=np.zeros(4, np.int32))
    flight.fusion.set_poses(flight.poses)
    assert len(flight.shown(0)) == len(flight.fusion.cloud()) == pytest.approx(1.5 * PIXELS, rel=0.03)
    assert not len(flight.shown(1))
    assert flight.fusion.model_view(frame.key).depth_m.shape == frame.depth_m.shape
    flight.look(x_m=2.0, segment=0)
    assert flight.held() < 1.55 * PIXELS


def test_guesses_show_at_once_and_average_into_one_sheet_that_vouches_for_nothing():
    flight = Flight()
    frame = flight.guess(5.4)
    first = flight.shown()
    assert len(first) == len(flight.fusion.cloud()) == PIXELS / 4
    assert first["inferred"].all()
    assert flight.fusion.take_update().samples == 0
    assert not flight.fusion.model_view(frame.key, VIEW).depth_m.any()
    flight.fusion.integrate(frame)
    assert not flight.fusion.changed

    for wall_m in (4.6, 9.0, 5.3, 2.9, 4.7):
        flight.guess(wall_m)
        assert flight.held() == PIXELS / 4
    np.testing.assert_allclose(flight.shown()["position_m"][:, 2], WALL_M, atol=0.1)


@pytest.mark.parametrize(("beyond_m", "guesses"), [(7.0, 0), (12.0, PIXELS / 4)])
def test_what_was_measured_far_behind_a_blank_wall_leaves_its_guesses_alone(beyond_m, guesses):
    flight = Flight()
    for _ in range(3):
        flight.look(wall_m=beyond_m)
    flight.guess(WALL_M)
    flight.guess(WALL_M)
    assert np.count_nonzero(flight.shown()["inferred"]) == guesses


def test_a_guess_waits_for_its_pose():
    flight = Flight()
    flight.guess(WALL_M, keyframe=0)
    assert not flight.held()
    flight.look(wall_m=0.0, noise=0)
    assert flight.held() == PIXELS / 4


@pytest.mark.parametrize("guess_m", [3.0, 5.0, 8.0])
def test_guesses_fill_only_the_hole_and_leave_measurements_as_they_were(guess_m):
    plain, helped = Flight(), Flight()
    for keyframe in range(4):
        helped.guess(guess_m, keyframe)
        for flight in (plain, helped):
            flight.look(box_m=np.nan)
    helped.guess(guess_m)
    surfels = helped.shown()
    guesses = surfels[surfels["inferred"] == 1]
    assert surfels[surfels["inferred"] == 0].tobytes() == plain.shown().tobytes()
    assert 64 <= len(guesses) <= 100
    assert np.abs(guesses["position_m"][:, :2] / guess_m).max() < 0.1
    helped.look()
    assert not helped.shown()["inferred"].any()


@pytest.mark.parametrize(
    ("hole", "left"), [(220, 0), (40, 200), (0, 200)], ids=["sky", "same grey", "masked"]
)
def test_what_stood_before_the_sky_goes_only_if_the_photo_shows_that_it_has(hole, left):
    flight = Flight()
    for box_m in [3.0] * 10 + [None] * 7:
        flight.look(box_m=box_m, hole=hole, noise=0.1)
    assert (flight.shown()["position_m"][:, 2] < 4).sum() == left


@pytest.mark.parametrize(("views", "hole", "left"), [(10, 220, 1.0), (2, 0, 1.0), (2, 100, 0.5)])
def test_frames_that_measure_nothing_there_remove_only_what_few_have_seen(views, hole, left):
    flight = Flight()
    for grey in [None] * views + [hole] * 10:
        flight.look(hole=grey, noise=0.1)
    assert flight.held() == len(flight.shown()) == left * PIXELS


def test_a_change_of_exposure_leaves_no_seam():
    flight = Flight()
    for x_m, grey in [(0, 80), (0, 80), (2, 160), (2, 160)]:
        flight.look(x_m, grey=grey)
    greys = flight.shown()["rgb"]
    assert 80 <= greys.min() <= greys.max() < 100


def test_a_vignette_does_not_darken_the_map_along_a_row():
    flight, (v, u) = Flight(), np.indices((VIEW.height, VIEW.width))
    greys = 150 - 30 * (np.hypot(u - VIEW.cx, v - VIEW.cy) / 50) ** 2
    for x_m in np.arange(0, 20, 0.2):
        flight.look(x_m, grey=greys[..., None])
    surfels = flight.shown()
    assert surfels["rgb"][surfels["position_m"][:, 0] > 15].mean() == pytest.approx(greys.mean(), rel=0.03)


@pytest.mark.parametrize("left_m", [0.0, 0.02, 0.3, -0.3])
def test_a_loop_closure_merges_the_doubled_wall_in_steps_and_reports_it(left_m):
    flight, copy = Flight(), {}
    for drift_m in (0, 30):
        for x_m in np.linspace(0, 6, 13):
            flight.look(x_m + drift_m, noise=0.2)
    doubled, table = len(flight.shown()), flight.poses.map_from_camera.copy()
    table[13:, :3, 3] += -30.02, 0.01, left_m
    copy |= {submap.key.keyframe: submap.surfels for submap in flight.fusion.take_update().changed}
    flight.poses = dataclasses.replace(flight.poses, revision=99, map_from_camera=table)
    flight.fusion.set_poses(flight.poses)
    assert 0.6 * doubled < len(flight.shown()) < 0.9 * doubled

    while flight.fusion.merge():
        pass
    assert len(flight.shown()) == pytest.approx(doubled / 2, rel=0.04)
    assert np.ptp(np.percentile(flight.shown()["position_m"][:, 2], [3, 97])) < 0.03
    update = flight.fusion.take_update()
    copy |= {submap.key.keyframe: submap.surfels for submap in update.changed}
    assert [held.tobytes() for keyframe, held in copy.items() if keyframe not in update.removed] == [
        submap.surfels.tobytes() for submap in flight.fusion.submaps()
    ]


def test_a_join_keeps_the_strips_that_one_segment_saw_behind_screens(monkeypatch):
    monkeypatch.setattr("cairn_fusion.merging._MIN_DISPLACED", 50)  # these frames are small
    flight, tangents = Flight(), (np.arange(VIEW.width) - VIEW.cx) / VIEW.fx
    for segment, start_m in enumerate((-3, 0)):
        for x_m in start_m + np.arange(0, 3, 0.15):
            screened = (x_m + 4.55 * tangents) % 1 < 0.5
            flight.look(x_m, wall_m=np.where(screened, 4.55, WALL_M), noise=0.2, segment=segment)
    flight.poses = dataclasses.replace(flight.poses, segments=0 * flight.poses.segments)
    apart = flight.shown()["position_m"]
    flight.fusion.set_poses(dataclasses.replace(flight.poses, closed=True))
    joined = flight.shown()["position_m"]
    assert len(joined) < 0.85 * len(apart)
    assert KDTree(joined).query(apart)[0].max() < 0.08


def test_moving_the_whole_map_merges_nothing():
    flight = Flight()
    for x_m in np.linspace(0, 6, 13):
        flight.look(x_m)
    flight.fusion.take_update()
    turn = make_pose(np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.ones(3))
    flight.fusion.set_poses(
        dataclasses.replace(flight.poses, map_from_camera=turn @ flight.poses.map_from_camera)
    )
    assert not flight.fusion.merge()
    assert not flight.fusion.changed


def test_an_outline_sheds_the_pixels_that_have_the_colour_of_the_sky():
    depth_m, rgb = np.full((60, 80), WALL_M, np.float32), np.full((60, 80, 3), 100, np.uint8)
    depth_m[:18], depth_m[45:], rgb[:20] = 0, 0, 220
    known = samples_of(DepthFrame(Key(0, 0, 0), 0, VIEW, depth_m, depth_m / 100, rgb))["views"][:, 40]
    assert np.flatnonzero(known).tolist() == list(range(20, 45))
