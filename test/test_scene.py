"""What a scene keeps, uploads and leaves out, and the viewer that follows fusion with one."""

import cv2
import numpy as np
import pytest

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import Key, KeyframePoses, MapUpdate, Submap
from cairn_core.surfels import join, select
from cairn_render.backdrop import backdrop
from cairn_render.backends import CpuBackend
from cairn_render.detail import BLOCK, arrange, z_order
from cairn_render.raster import BACKGROUND, Canvas
from cairn_render.spans import Spans
from cairn_render.viewer import Viewer
from surfel_scenes import HERE, ahead, disk, scene_of, share_alike, wall

VIEW = Pinhole(96, 72, 80.0, 80.0, 47.5, 35.5)


class Counting(CpuBackend):
    uploaded = 0

    def upload(self, surfels, blocks):
        self.uploaded += len(blocks)


@pytest.mark.parametrize("count", [0, 1, BLOCK, 3 * BLOCK + 1])
def test_arranging_keeps_every_surfel_once_and_within_its_blocks_sphere(count):
    given = wall(8, 8, 0.05, contrast=4)[:count]
    blocks, info = arrange(given)
    kept = [block[:needed] for block, needed in zip(blocks, info["needed"][:, 0], strict=True)]
    assert sorted(join(kept).view("V40").tolist()) == sorted(given.view("V40").tolist())
    for own, (centre_m, reach_m) in zip(kept, info[["centre_m", "reach_m"]], strict=True):
        assert (np.linalg.norm(own["position_m"] - centre_m, axis=1) + own["radius_m"] < reach_m + 1e-5).all()


@pytest.mark.parametrize(("contrast", "most_per_px", "least_alike"), [(2, 8, 0.98), (60, 45, 0.5)])
def test_the_work_stops_growing_with_the_detail(contrast, most_per_px, least_alike):
    for spacing_m in (0.02, 0.008):  # 25 and 156 surfels to a pixel
        scene = scene_of(CpuBackend(), wall(6, 4, spacing_m, contrast))
        picture, whole = (scene.draw(ahead(8, 20), VIEW, thinned=thinned) for thinned in (True, False))
        assert picture.surfels_drawn < most_per_px * whole.covered.sum()
        assert share_alike(picture, whole) > least_alike


@pytest.mark.parametrize("seed", range(4))
def test_thinning_opens_no_hole_in_a_ragged_wall(backend, seed):
    rng, surfels = np.random.default_rng(seed), wall(6, 4, 0.02, 3, seed)
    for centre_m, size_m in zip(rng.uniform(-3, 3, (60, 2)), rng.uniform(0.02, 0.3, 60), strict=True):
        surfels = select(surfels, np.abs(surfels["position_m"][:, :2] - centre_m).max(axis=1) > size_m)
    scene, pose = scene_of(backend, surfels), ahead(rng.uniform(6, 14), rng.uniform(-60, 60))
    picture, whole = scene.draw(pose, VIEW), scene.draw(pose, VIEW, thinned=False)
    inner = cv2.erode(whole.covered.astype(np.uint8), np.ones((3, 3))) > 0
    assert picture.surfels_drawn < len(surfels) / 3 and inner.sum() > 100
    assert picture.covered[inner].all()


def test_patching_closes_a_chink_and_leaves_a_window_open():
    surfels = wall(6, 4, 0.1)  # one to a pixel
    surfels["position_m"], surfels["radius_m"] = surfels["position_m"].round(1), 0.06
    x, y = np.abs(surfels["position_m"][:, :2].T)
    scene = scene_of(CpuBackend(), select(surfels, (np.abs(x - 2) > 0.05) & (np.maximum(x, y) > 0.35)))
    view = Pinhole(50, 30, 80.0, 80.0, 25.0, 15.0)
    plain, patched = (~scene.draw(ahead(8), view, patched=patched).covered[1:-1] for patched in (False, True))
    assert plain[:, 5].all() and not patched[:, :15].any() and patched[:, 15:35].sum() == 49


def test_fine_colour_is_kept_where_it_shows_and_not_behind_another_wall():
    bricks = wall(6, 4, 0.04, contrast=60)
    scene, poses = scene_of(CpuBackend(), wall(8, 6, 0.04), bricks), np.vstack([ahead(5), ahead(14)])
    screen, alone, both = (
        scene.draw(poses, VIEW, np.array(shown, bool)).surfels_drawn for shown in ([1, 0], [0, 1], [1, 1])
    )
    assert alone > 0.9 * len(bricks) and both - screen < 0.4 * len(bricks)


def test_a_surfel_kilometres_away_takes_nothing_from_the_rest():
    near, strays = wall(6, 4, 0.02), [disk(at_m, 0.1) for at_m in ((-2200, 0, 0), (0, -1e6, 3000))]
    alone, both = (
        scene_of(CpuBackend(), join(parts)).draw(ahead(9), VIEW) for parts in ([near], [near, *strays])
    )
    np.testing.assert_array_equal(both.covered, alone.covered)


def test_a_large_disk_among_specks_is_never_left_out():
    surfels = wall(2, 2, 0.01)
    surfels["radius_m"][12345] = 3
    assert scene_of(CpuBackend(), surfels).draw(ahead(20), VIEW).covered.sum() > 400


def test_what_is_out_of_view_is_neither_drawn_nor_uploaded_and_nothing_in_view_is_missed():
    surfels, backend = wall(60, 8, 0.05, contrast=60), Counting()
    scene = scene_of(backend, surfels)
    assert scene.draw(ahead(-40), VIEW).surfels_drawn == backend.uploaded == 0
    for pose in (ahead(3), ahead(2, 50, 1.0), ahead(3, 0, 31.7), ahead(0.4, 88, 0.3)):
        picture, canvas = scene.draw(pose, VIEW, thinned=False), Canvas(VIEW)
        canvas.draw(surfels, pose[0])
        assert picture.covered.any() and picture.surfels_drawn < 0.6 * len(surfels)
        np.testing.assert_array_equal(picture.depth_m(), canvas.depth_m())
    assert scene.draw(ahead(3), VIEW).surfels_drawn < len(surfels) / 6


def test_only_what_changed_is_uploaded_again():
    backend, poses = Counting(), np.vstack([ahead(6), ahead(5)])
    scene = scene_of(backend, wall(6, 4, 0.08), wall(1, 1, 0.08))
    scene.draw(poses, VIEW)
    assert backend.uploaded >= 5
    backend.uploaded = 0
    scene.draw(ahead(0.1, 3) @ poses, VIEW)
    assert backend.uploaded == 0
    scene.put(1, changed := wall(1, 2, 0.08))
    scene.draw(poses, VIEW)
    assert backend.uploaded == len(arrange(changed)[0]) < 3


def test_a_scene_that_keeps_changing_draws_what_a_fresh_one_does(backend):
    rng, scene, held = np.random.default_rng(0), scene_of(backend), {}
    poses = np.vstack([ahead(4 + number, 10 * number, number - 2.0) for number in range(5)])
    for step in range(25):
        number = rng.integers(5)
        if rng.random() < 0.3:
            scene.remove(number)
            held.pop(number, None)
        else:
            held[number] = wall(rng.uniform(0.1, 4), 2, 0.05, 60, step)
            scene.put(number, held[number])
        fresh = scene_of(CpuBackend(), *(held.get(number, wall(0, 0, 1)) for number in range(5)))
        assert share_alike(scene.draw(poses, VIEW), fresh.draw(poses, VIEW)) > 0.995


def test_the_viewer_follows_updates_and_poses_and_keeps_segments_apart(backend):
    def middle(segment, map_from_camera=HERE[0]):
        return tuple(viewer.draw(poses, segment, map_from_camera, VIEW).rgb()[36, 48])

    viewer, table, poses = Viewer(backend), np.stack([np.eye(4)] * 3), KeyframePoses.empty()
    red = Submap(Key(7, 0, 0), disk((0, 0, 3), 0.3))
    unconfirmed = Submap(Key(7, 0, 1), disk((0, 0, 2), 0.3, rgb=(0, 200, 0), views=1))
    blue = Submap(Key(7, 1, 2), disk((0, 0, 1), 0.3, rgb=(0, 0, 200)))
    viewer.replace([red, unconfirmed, blue])
    assert middle(0) == BACKGROUND

    poses = KeyframePoses(7, 1, np.array([0, 0, 1]), table)
    assert (middle(0), middle(1)) == ((200, 0, 0), (0, 0, 200))

    viewer.apply(MapUpdate(blue.key, 2, [], [2], 0))
    shifted = make_pose(np.eye(3), np.array([1.0, 0, 0])) @ table
    poses = KeyframePoses(7, 2, np.array([0, 0, 1]), shifted)
    assert middle(0) == middle(1) == BACKGROUND
    assert middle(0, shifted[0]) == (200, 0, 0)

    viewer.apply(MapUpdate(blue.key, 3, [blue], [], 0))
    poses = KeyframePoses(7, 3, np.array([0, 0, 0]), table)  # a join
    assert (middle(0), middle(1)) == ((0, 0, 200), BACKGROUND)

    viewer.replace([red])
    assert middle(0) == (200, 0, 0)


@pytest.mark.parametrize(("model", "terms"), [("radtan", (-0.3, 0.1, 0, 0)), ("equidistant", (0.0,) * 4)])
def test_the_backdrop_is_undistorted_into_the_view(model, terms):
    camera, point_m = Camera(VIEW.resized(384, 288), model, terms), np.array([[0.5, -0.35, 1.0]])
    photo = cv2.circle(
        np.zeros((288, 384), np.uint8), np.rint(camera.project(point_m)[0]).astype(int), 6, 255, -1
    )
    blue = backdrop(cv2.imencode(".jpg", photo)[1].tobytes(), camera, VIEW)[..., 2]
    np.testing.assert_allclose(np.argwhere(blue > 60).mean(axis=0), [35.5 - 28, 47.5 + 40], atol=0.5)


def test_the_drones_camera_sees_no_walls_back():
    viewer, surfels = Viewer(CpuBackend()), wall(2, 2, 0.02)
    viewer.replace([Submap(Key(7, 0, 0), surfels)])
    for yaw_deg, fronts_only, shown in (
        (0, True, True),
        (70, True, True),
        (180, True, False),
        (180, False, True),
    ):
        poses = KeyframePoses(7, 1, np.zeros(1, np.int32), ahead(6, yaw_deg))
        covered = viewer.draw(poses, 0, np.eye(4), VIEW, fronts_only).covered
        assert covered[36, 48] == covered.any() == shown


def test_spans_draw_what_the_canvas_does_and_can_leave_out_a_far_walls_back():
    near, far = wall(3, 3, 0.05), wall(40, 4, 0.05)
    far["position_m"][:, 2], far["normal"] = 6, (0, 0, 1)
    surfels = join([near, far])
    spans = Spans(select(surfels, z_order(surfels)))
    for (pose,) in (ahead(3), ahead(2, 50, 1.0), ahead(0.4, 88, 0.3), ahead(-40)):
        canvas = Canvas(VIEW)
        canvas.draw(spans.surfels, pose)
        np.testing.assert_array_equal(spans.draw(pose, VIEW, fronts_only=False).index(), canvas.index)
    both, fronts = (spans.draw(ahead(3)[0], VIEW, only).depth_m() for only in (False, True))
    np.testing.assert_array_equal(fronts < 4, both < 4)
    assert 0.1 * np.isclose(both, 9).sum() > np.isclose(fronts, 9).sum()
