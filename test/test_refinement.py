"""The fit, on a painted wall at z = 0 whose photos are worked out exactly."""

import numpy as np
import pytest

from cairn_core.camera import Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import SURFEL
from cairn_core.surfels import fit_to_show, join
from cairn_fusion.refinement.fitting import Fit
from cairn_fusion.refinement.judging import Album, judge

VIEW = Pinhole(96, 64, 80.0, 80.0, 47.5, 31.5)
DISTANCE_M, SPACING_M, SIGMA_M = 4.0, 0.1, 0.025
FITTED, HELD_OUT = [0, 1, 2, 4, 5, 6, 7, 9, 10, 11], [3, 8]
_WAVES = np.random.default_rng(0).uniform(-16, 16, (2, 3 * 8))


def paint(points_m):
    waves = np.sin(points_m[..., :2] @ _WAVES + np.arange(24))
    return np.clip(110 + 15 * waves.reshape(*waves.shape[:-1], 3, 8).sum(-1), 5, 200)


def album_of(baseline_m, gains=(1.0,) * 12):
    eyes_m = np.linspace(-0.5, 0.5, 12)[:, None] * [baseline_m, 0, 0] + [0, 0, -DISTANCE_M]
    eyes_m[:, 1] = 0.1 * baseline_m * np.cos(2.0 * np.arange(12))
    hits_m = DISTANCE_M * VIEW.rays(*np.indices((VIEW.height, VIEW.width)))
    photos = [np.rint(g * paint(eye + hits_m)).astype(np.uint8) for eye, g in zip(eyes_m, gains, strict=True)]
    return Album(VIEW, make_pose(np.tile(np.eye(3), (12, 1, 1)), eyes_m), photos.__getitem__)


def wall(off_m=0.0, sigma_m=SIGMA_M):
    """As fusion leaves it: a surfel for each 2 x 2 pixels, a little noisy in depth."""
    x, y = np.mgrid[-1.2:1.2:SPACING_M, -1:1:SPACING_M].reshape(2, -1)
    surfels = np.zeros(len(x), SURFEL)
    noise_m = np.random.default_rng(1).normal(0, 0.2 * sigma_m, len(x))
    surfels["position_m"], surfels["normal"] = np.column_stack([x, y, off_m + noise_m]), (0, 0, -1)
    surfels["radius_m"], surfels["sigma_m"], surfels["views"] = 0.75 * SPACING_M, sigma_m, 5
    surfels["rgb"] = paint(surfels["position_m"])
    return surfels


def fitted(surfels, album):
    """The refined surfels, and the source of each."""
    fit = Fit(surfels, album, FITTED)
    assert sum(1 for _ in fit.run()) == fit.steps
    return fit.disks.surfels(), surfels[fit.disks.state["source"]]


def test_photos_left_out_are_matched_better_whatever_their_exposure():
    album = album_of(2.0, gains=[0.6, 1.0, 1.25, 0.7, 1.0, 1.0, 0.5, 1.2, 1.2, 1.0, 0.8, 1.1])
    refined, _ = fitted(wall(), album)
    before, after = judge([wall(), refined], album, HELD_OUT)
    assert after.psnr_db > before.psnr_db + 2 and after.covered >= before.covered
    assert len(wall()) < len(refined) <= 1.6 * len(wall()) + 2 and fit_to_show(refined).all()
    assert np.abs(refined["rgb"].mean(0) - paint(refined["position_m"]).mean(0)).max() < 3


def test_views_far_apart_bring_a_misplaced_wall_back():
    refined, _ = fitted(wall(off_m=2 * SIGMA_M), album_of(3.0))
    assert np.median(np.abs(refined["position_m"][:, 2])) < 0.7 * SIGMA_M


def test_no_surfel_leaves_its_fused_depth_by_more_than_three_sigmas():
    refined, sources = fitted(wall(off_m=0.1, sigma_m=0.01), album_of(3.0))
    moves_m = refined["position_m"][:, 2] - sources["position_m"][:, 2]
    assert np.median(moves_m) < -0.003 and np.quantile(np.abs(moves_m), 0.99) < 0.035


@pytest.mark.parametrize(("baseline_m", "inferred"), [(0.05, 0), (3.0, 1)], ids=["hover", "inferred"])
def test_without_parallax_or_a_measurement_only_the_look_changes(baseline_m, inferred):
    surfels = wall(off_m=2 * SIGMA_M)
    surfels["inferred"], surfels["rgb"] = inferred, surfels["rgb"] // 2 + 55
    refined, sources = fitted(surfels, album := album_of(baseline_m))
    assert len(refined) == len(surfels)
    for field in ("position_m", "normal", "sigma_m", "inferred"):
        np.testing.assert_array_equal(refined[field], sources[field])
    before, after = judge([surfels, refined], album, HELD_OUT)
    assert after.psnr_db > before.psnr_db + 1


def test_most_specks_that_float_before_the_wall_are_pruned():
    specks = wall(off_m=-1.5)[::37].copy()
    specks["position_m"][:, :2] *= 0.2
    refined, _ = fitted(join([wall(), specks]), album_of(2.0))
    assert np.count_nonzero(refined["position_m"][:, 2] < -1) < len(specks) / 2


def test_a_step_in_the_wall_is_not_flattened_and_open_sky_is_not_covered():
    surfels, blank = wall(sigma_m=0.005), np.full((VIEW.height, VIEW.width, 3), 120, np.uint8)
    surfels["position_m"][:, 2] += np.where(surfels["position_m"][:, 0] > 0.05, 0.06, 0)
    surfels["rgb"], album = 120, Album(VIEW, album_of(2.0).map_from_camera, lambda _: blank)
    refined, sources = fitted(surfels, album)
    assert np.abs(refined["position_m"][:, 2] - sources["position_m"][:, 2]).max() < 0.012
    before, after = judge([surfels, refined], album, HELD_OUT)
    assert after.covered == pytest.approx(before.covered, rel=0.04)


def test_photos_that_are_black_or_face_away_do_no_harm():
    album = album_of(2.0, gains=[0, *[1] * 11])
    album.map_from_camera[1] = album.map_from_camera[1] @ np.diag([-1, 1, -1, 1])
    before, after = judge([wall(), fitted(wall(), album)[0]], album, [0, 1, *HELD_OUT])
    assert after.psnr_db > before.psnr_db + 2 and not judge([wall()], album, [0, 1])


def test_removing_wrong_surfels_buys_no_psnr():
    surfels = wall()
    surfels["rgb"][:120] = 255
    whole, part = judge([surfels, surfels[120:]], album_of(2.0), HELD_OUT)
    assert part.covered < 0.8 * whole.covered and part.psnr_db < whole.psnr_db + 4
    assert whole.psnr_db > judge([surfels], album_of(2.0), HELD_OUT)[0].psnr_db + 4


def test_a_wall_that_no_photo_shows_is_left_as_it_was():
    hidden = join([wall(off_m) for off_m in (6, 7, 8, 9)])
    hidden["rgb"] = 7
    refined, sources = fitted(join([wall(), hidden]), album_of(0.3))
    assert (behind := sources["position_m"][:, 2] > 5).sum() == len(hidden)
    assert (refined["rgb"][behind] == 7).mean() > 0.9  # a few share a span with the near wall


def test_many_photos_of_one_wall_take_no_more_rounds_than_a_few():
    few = album_of(2.0)
    album = Album(VIEW, np.tile(few.map_from_camera, (20, 1, 1)), lambda index: few.photo(index % 12))
    rounds = [sum(1 for _ in Fit(wall(), album, list(range(count))).run()) - count for count in (24, 240)]
    assert rounds[0] == rounds[1]
