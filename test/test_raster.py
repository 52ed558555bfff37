"""The rasteriser against an oracle that follows 2DGS, and the viewer that draws with it."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, make_pose
from cairn_core.records import SURFEL, Key, KeyframePoses, MapUpdate, Submap
from cairn_core.surfels import moved
from cairn_render.raster import BACKGROUND, Canvas
from cairn_render.settings import RenderSettings
from cairn_render.viewer import Viewer

VIEW = Pinhole(48, 36, 40.0, 42.0, 23.2, 17.9)


def disk(position_m, radius_m, normal=(0, 0, -1), rgb=(200, 0, 0), views=2):
    return np.array([(position_m, normal, radius_m, radius_m / 2, rgb, 0, views, 0)], SURFEL)


def drawn(surfels):
    canvas = Canvas(VIEW)
    canvas.draw(surfels, np.eye(4))
    return canvas


def oracle_depths(surfels):
    """(N, H, W): each pixel's two planes, carried into the disk's frame, meet at the hit."""
    v, u = np.indices((VIEW.height, VIEW.width))
    for surfel in surfels:
        centre, sigma = surfel["position_m"].astype(float), surfel["radius_m"] / np.sqrt(2 * np.log(2))
        tangents = np.linalg.svd(surfel["normal"][None].astype(float))[2][1:]
        rows = VIEW.matrix @ np.column_stack([*(sigma * tangents), centre])
        hit = np.cross(u[..., None] * rows[2] - rows[0], v[..., None] * rows[2] - rows[1])
        hit /= hit[..., 2:]
        weight_3d = np.exp(-(hit[..., :2] ** 2).sum(-1) / 2)
        weight_2d = np.exp(-((u - rows[0, 2] / centre[2]) ** 2 + (v - rows[1, 2] / centre[2]) ** 2))
        yield np.where(weight_3d >= 0.5, hit @ rows[2], np.where(weight_2d >= 0.5, centre[2], np.inf))


@pytest.mark.parametrize("seed", range(3))
def test_all_four_images_match_the_oracle(seed):
    rng, surfels = np.random.default_rng(seed), np.zeros(200, SURFEL)
    surfels["position_m"] = rng.uniform([-3, -2, 2], [3, 2, 6], (200, 3))
    surfels["normal"] = Rotation.random(200, random_state=seed).apply([0, 0, 1])
    surfels["radius_m"], surfels["rgb"] = 10 ** rng.uniform(-2.5, -0.2, 200), rng.integers(256, size=(200, 3))
    map_from_camera = make_pose(Rotation.random(random_state=seed).as_matrix(), rng.normal(size=3))
    canvas = Canvas(VIEW)
    for part in np.split(moved(map_from_camera, surfels), [70]):
        canvas.draw(part, invert(map_from_camera))

    depths_m = np.array([*oracle_depths(surfels)])
    covered, nearest = np.isfinite(depths_m.min(0)), depths_m.argmin(0)
    assert 0.3 < covered.mean() < 0.95
    np.testing.assert_array_equal(canvas.index, np.where(covered, nearest, -1))
    np.testing.assert_allclose(canvas.depth_m(), np.where(covered, depths_m.min(0), 0), atol=1e-3)
    np.testing.assert_allclose(canvas.normal(), surfels["normal"][nearest] * covered[..., None], atol=1e-5)
    np.testing.assert_array_equal(canvas.colour()[covered], surfels["rgb"][nearest[covered]])
    assert (canvas.colour()[~covered] == BACKGROUND).all()


def test_a_speck_seen_edge_on_between_four_pixels_still_shows():
    position_m = 5 * np.linalg.solve(VIEW.matrix, [10.5, 10.5, 1])
    assert (drawn(disk(position_m, 1e-4, normal=(1, 0, 0))).index == 0).sum() == 4


@pytest.mark.parametrize(
    ("position_m", "radius_m"),
    [((0, 0, -2), 0.5), ((0, 0, 0.01), 0.001), ((np.nan, 0, 2), 0.1), ((0, 0, 1), 9)],
)
def test_what_is_behind_too_near_or_broken_is_dropped(position_m, radius_m):
    assert (drawn(disk(position_m, radius_m)).index == -1).all()


def test_a_disk_wider_than_twice_the_screen_is_dropped():
    for radius_m, shows in ((0.45, True), (0.5, False)):
        canvas = Canvas(Pinhole(48, 36, 500.0, 500.0, 23.5, 17.5))
        canvas.draw(disk((0, 0, 5), radius_m), np.eye(4))
        assert (canvas.index == 0).all() == shows


def test_the_viewer_follows_updates_and_poses_and_keeps_segments_apart():
    def middle(segment):
        return tuple(viewer.draw(segment, np.eye(4), VIEW)[18, 23])

    viewer, table = Viewer(RenderSettings()), np.stack([np.eye(4)] * 3)
    red = Submap(Key(7, 0, 0), disk((0, 0, 3), 0.3))
    unconfirmed = Submap(Key(7, 0, 1), disk((0, 0, 2), 0.3, rgb=(0, 200, 0), views=1))
    blue = Submap(Key(7, 1, 2), disk((0, 0, 1), 0.3, rgb=(0, 0, 200)))
    viewer.replace([red, unconfirmed, blue])
    assert middle(0) == BACKGROUND

    viewer.set_poses(KeyframePoses(7, 1, np.array([0, 0, 1]), table))
    assert (middle(0), middle(1)) == ((200, 0, 0), (0, 0, 200))

    viewer.apply(MapUpdate(blue.key, 2, [], [2], 0))
    shifted = make_pose(np.eye(3), np.array([1.0, 0, 0])) @ table
    viewer.set_poses(KeyframePoses(7, 2, np.array([0, 0, 1]), shifted))
    assert middle(0) == middle(1) == BACKGROUND
    assert tuple(viewer.draw(0, shifted[0], VIEW)[18, 23]) == (200, 0, 0)

    viewer.apply(MapUpdate(blue.key, 3, [blue], [], 0))
    viewer.set_poses(KeyframePoses(7, 3, np.array([0, 0, 0]), table))  # a join
    assert (middle(0), middle(1)) == ((0, 0, 200), BACKGROUND)
