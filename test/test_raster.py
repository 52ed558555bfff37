"""Both back ends, and fusion's canvas, against a slow, plain oracle that follows 2DGS."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, make_pose
from cairn_core.records import SURFEL
from cairn_core.surfels import join, moved
from cairn_render.raster import BACKGROUND, Canvas
from surfel_scenes import HERE, disk, scene_of

VIEW = Pinhole(48, 36, 40.0, 42.0, 23.2, 17.9)


def at_pixel(column, row, depth_m):
    return depth_m * np.linalg.solve(VIEW.matrix, [column, row, 1])


def oracle_depths(surfels):
    """(N, H, W): each pixel's two planes, carried into the disk's frame, meet at the hit."""
    v, u = np.indices((VIEW.height, VIEW.width))
    for surfel in surfels:
        centre, sigma = surfel["position_m"].astype(float), surfel["radius_m"] / np.sqrt(2 * np.log(2))
        tangents = np.linalg.svd(surfel["normal"][None].astype(float))[2][1:]
        rows = VIEW.matrix @ np.column_stack([*(sigma * tangents), centre])
        hit = np.cross(u[..., None] * rows[2] - rows[0], v[..., None] * rows[2] - rows[1])
        with np.errstate(all="ignore"):  # a ray may run along the disk
            hit /= hit[..., 2:]
            weight_3d, depth_m = np.exp(-(hit[..., :2] ** 2).sum(-1) / 2), hit @ rows[2]
        weight_2d = np.exp(-((u - rows[0, 2] / centre[2]) ** 2 + (v - rows[1, 2] / centre[2]) ** 2))
        radius_px = VIEW.fx * surfel["radius_m"] / centre[2]
        on_disk = (weight_3d >= 0.5) & (radius_px > 0.5)
        shows = centre[2] - surfel["radius_m"] > 0.05 and radius_px <= VIEW.width
        yield np.where(on_disk & shows, depth_m, np.where((weight_2d >= 0.5) & shows, centre[2], np.inf))


def scattered(seed):
    rng, surfels = np.random.default_rng(seed), np.zeros(300, SURFEL)
    surfels["position_m"] = rng.uniform([-3, -2, 2], [3, 2, 6], (300, 3))
    surfels["normal"] = Rotation.random(300, random_state=seed).apply([0, 0, 1])
    surfels["radius_m"] = 10 ** rng.uniform(-2.5, -0.2, 300)
    return surfels


# Each with the least and the most pixels that it covers.
CASES = {
    **{f"scattered {seed}": (scattered(seed), 500, 1650) for seed in range(3)},
    "edge-on": (disk(at_pixel(20.3, 9.1, 3), 1, np.cross(at_pixel(20.3, 9.1, 1), [0.3, 1, 0])), 2, 2),
    "edge-on, along a column's rays": (disk((0, 0.1, 3), 1, (1, 0, 0)), 2, 2),
    "nearly edge-on": (disk((0.01, 0.02, 3), 1, (1, 0.1, 0.08)), 20, 70),
    "a speck between four pixels": (disk(at_pixel(10.5, 10.5, 5), 1e-4, (1, 0, 0)), 4, 4),
    "a speck on one pixel": (disk(at_pixel(10.02, 10.03, 5), 0.05, (1, 0, -1)), 1, 1),
    "just wider than a speck": (disk(at_pixel(10.3, 10.1, 5), 0.07, (1, 0, -1)), 2, 2),
    "specks beyond each edge": (
        join(disk(at_pixel(*at, 4), 0.01) for at in [(-0.7, 5), (47.7, 5), (5, -0.7), (5, 35.7), (-0.9, 9)]),
        4,
        4,
    ),
    "a disk whose centre is out of view": (disk(at_pixel(-6, 40, 2), 0.6, (0.2, 0.1, -1)), 10, 200),
    "just beyond the near plane": (disk((0.01, 0, 0.071), 0.02, (0.6, 0.2, -1)), 200, 500),
    "reaching through the near plane": (disk((0.01, 0, 0.069), 0.02, (0.6, 0.2, -1)), 0, 0),
    "behind the camera": (join([disk((0, 0, -2), 0.5), disk((0, 0, -2), 0.001)]), 0, 0),
    "crossing": (join(disk((0.003, 0, 3), 0.8, (side, 0.1, -1)) for side in (-0.7, 0.7)), 200, 400),
    "a millimetre apart at 40 m": (join(disk((x, 0, 40 + x / 1000), 5) for x in (1, 0, 2)), 90, 130),
    "specks before and behind a disk": (
        join([disk((0, 0, 3), 0.5), disk(at_pixel(22, 17, 2.99), 0.01), disk(at_pixel(25, 17, 3.01), 0.01)]),
        130,
        160,
    ),
}


def expected(surfels):
    """The surfels, coloured apart; and each pixel's nearest, its depth, and whether it has one."""
    surfels = join([surfels])
    surfels["rgb"] = np.random.default_rng(0).integers(40, 256, (len(surfels), 3))
    depths_m = np.array([*oracle_depths(surfels)])
    covered = np.isfinite(depths_m.min(0))
    return surfels, depths_m.argmin(0), np.where(covered, depths_m.min(0), 0), covered


def elsewhere(surfels):
    """In two parts and another frame, with the pose that brings them back."""
    pose = make_pose(Rotation.from_rotvec([0.4, -1.1, 0.7]).as_matrix(), np.array([0.3, -0.2, 0.1]))
    return np.array_split(moved(pose, surfels), 2), invert(pose)


@pytest.mark.parametrize("case", CASES)
def test_a_back_end_matches_the_oracle(backend, case):
    given, least, most = CASES[case]
    surfels, nearest, depth_m, covered = expected(given)
    assert least <= covered.sum() <= most
    parts, pose = elsewhere(surfels)
    picture = scene_of(backend, *parts).draw(np.stack([pose, pose]), VIEW, thinned=False)
    np.testing.assert_array_equal(
        picture.rgb(), np.where(covered[..., None], surfels["rgb"][nearest], BACKGROUND)
    )
    np.testing.assert_allclose(picture.depth_m(), depth_m, atol=2e-4)
    normals = (picture.rgb("normals")[covered] / 127.5 - 1) * (1, -1, -1)
    np.testing.assert_allclose(normals, surfels["normal"][nearest][covered], atol=0.005)


@pytest.mark.parametrize("case", CASES)
def test_the_canvas_matches_the_oracle(case):
    surfels, nearest, depth_m, covered = expected(CASES[case][0])
    canvas, (parts, pose) = Canvas(VIEW), elsewhere(surfels)
    for part in parts:
        canvas.draw(part, pose)
    np.testing.assert_array_equal(canvas.index, np.where(covered, nearest, -1))
    np.testing.assert_array_equal(
        canvas.colour(), np.where(covered[..., None], surfels["rgb"][nearest], BACKGROUND)
    )
    np.testing.assert_allclose(canvas.depth_m(), depth_m, atol=2e-4)
    np.testing.assert_allclose(canvas.normal(), surfels["normal"][nearest] * covered[..., None], atol=1e-5)


def test_the_canvas_leaves_out_what_is_masked_or_broken():
    surfels, canvas = join([scattered(0), disk((np.nan, 0, 2), 0.1), disk((0, 0, 2), np.nan)]), Canvas(VIEW)
    which = np.arange(len(surfels)) % 3 != 2
    canvas.draw(surfels, np.eye(4), which)
    _, nearest, _, covered = expected(surfels[:300][which[:300]])
    np.testing.assert_array_equal(canvas.index, np.where(covered, np.flatnonzero(which)[nearest], -1))


def test_broken_surfels_spoil_nothing(backend):
    broken = [
        disk((np.nan, 0, 2), 0.1),
        disk((np.inf, 0, 2), 0.1),
        disk((0, 0, 2), np.nan),
        disk((1e30, 0, 2), 1),
    ]
    whole, spoilt = (
        scene_of(backend, join([scattered(0), *more])).draw(HERE, VIEW).depth_m() for more in ([], broken)
    )
    np.testing.assert_array_equal(spoilt, whole)


def test_a_disk_wider_than_twice_the_screen_is_dropped(backend):
    for radius_m, shows in ((0.45, True), (0.5, False)):
        picture = scene_of(backend, disk((0, 0, 5), radius_m)).draw(
            HERE, Pinhole(48, 36, 500, 500, 23.5, 17.5)
        )
        assert (picture.covered == shows).all()


def test_confidence_follows_sigma_and_is_nil_for_a_guess(backend):
    kinds = [(0.002, 0), (0.01, 0), (0.1**1.5, 0), (0.5, 0), (0.002, 1)]
    disks = [disk(at_pixel(5 + 8 * i, 10, 4), 0.2, sigma_m=s, inferred=g) for i, (s, g) in enumerate(kinds)]
    picture = scene_of(backend, join(disks)).draw(HERE, VIEW)
    sure, fair, doubtful = (69, 117, 180), (254, 224, 144), (215, 48, 39)
    wanted = [sure, sure, fair, doubtful, doubtful, BACKGROUND]
    np.testing.assert_array_equal(picture.rgb("confidence")[10, 5::8], wanted)


def test_false_colours_lie_over_a_backdrop(backend):
    under = np.full((VIEW.height, VIEW.width, 3), 7, np.uint8)
    disks = join([disk(at_pixel(10, 10, 2), 0.3), disk(at_pixel(30, 10, 4), 0.6, (0, -1, -1))])
    picture = scene_of(backend, disks).draw(HERE, VIEW)
    normals, depth = picture.rgb("normals", under), picture.rgb("depth", under)
    assert normals[10, [10, 30, 45]].tolist() == [[128, 128, 255], [128, 218, 218], [7, 7, 7]]
    assert depth[10, 10].sum() > depth[10, 30].sum() > depth[10, 45].sum() == 21
    assert (under == 7).all()
