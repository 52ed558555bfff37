"""The differentiable rasteriser against finite differences, and against the opaque picture."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert, make_pose
from cairn_core.records import SURFEL
from cairn_core.surfels import moved
from cairn_fusion.refinement.disks import Disks
from cairn_render.gradients import HARM, NORMAL, PIXELS, POSITION, RADIUS, RGB, SoftCanvas, Target
from cairn_render.raster import Canvas

VIEW = Pinhole(64, 48, 50.0, 52.0, 30.7, 24.2)
HOLE, SPILL, OUTLIER = 9000.0, 500.0, 8000.0
GAIN = np.array([0.9, 1.1, 1.3])


def scene(seed, count=30, radii_px=(0.4, 6.0)):
    """Disks from under a pixel to many across, so far apart in depth that no small move reorders them."""
    rng, surfels = np.random.default_rng(seed), np.zeros(count, SURFEL)
    depths_m = np.geomspace(1, 20, count)
    rays = VIEW.rays(rng.uniform(-1, 48, count), rng.uniform(-1, 64, count))
    surfels["position_m"] = rays * depths_m[:, None]
    surfels["normal"] = Rotation.from_rotvec(rng.uniform(-0.6, 0.6, (count, 3))).apply([0, 0, -1])
    surfels["radius_m"] = rng.permutation(np.geomspace(*radii_px, count)) * depths_m / VIEW.fx
    surfels["rgb"] = rng.integers(20, 236, (count, 3))
    map_from_camera = make_pose(Rotation.random(random_state=seed).as_matrix(), rng.normal(size=3))
    photo = rng.integers(1, 300, (48, 64, 3)).clip(max=255).astype(np.uint8)
    photo[20:24] = 0
    target = Target(photo, (rng.random((48, 64)) < 0.7).astype(np.uint8), GAIN)
    return Disks(moved(map_from_camera, surfels)), invert(map_from_camera), target


def compared(table, camera_from_map, target, outlier=OUTLIER):
    canvas = SoftCanvas(VIEW, HOLE, SPILL, outlier)
    return canvas.compare(table, np.array([[0, len(table)]]), camera_from_map, target)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "columns",
    [range(POSITION, NORMAL), range(NORMAL, RADIUS), [RADIUS], range(RGB, RGB + 3)],
    ids=["position", "normal", "radius", "colour"],
)
def test_gradients_match_finite_differences(seed, columns):
    disks, *shot = scene(seed)
    found = compared(disks.table, *shot)
    analytic, numeric = [], []
    for row, gradients in zip(found.rows, found.gradients, strict=True):
        for column in columns:
            unit = 20.0 if column >= RGB else 1.0 if NORMAL <= column < RADIUS else disks.table[row, RADIUS]
            less, more = disks.table.copy(), disks.table.copy()
            less[row, column] -= 1e-3 * unit
            more[row, column] += 1e-3 * unit
            rise = compared(more, *shot).loss - compared(less, *shot).loss
            numeric.append(unit * rise / (more[row, column] - less[row, column]))
            analytic.append(unit * gradients[column])
    assert np.count_nonzero(numeric) > 15 * len(columns)
    np.testing.assert_allclose(analytic, numeric, rtol=0.01, atol=0.002 * np.abs(numeric).mean())


def test_the_loss_is_that_of_the_opaque_picture():
    disks, camera_from_map, target = scene(0, count=150, radii_px=(0.4, 9.0))
    target = target._replace(rgb=np.full_like(target.rgb, 60), surface=np.ones_like(target.surface))
    canvas = Canvas(VIEW)
    canvas.draw(disks.surfels(), camera_from_map)
    errors = np.square(canvas.colour() * GAIN - target.rgb).sum(2)
    found = compared(disks.table, camera_from_map, target, outlier=1e12)
    assert found.loss == pytest.approx(np.where(canvas.index >= 0, errors, HOLE).sum(), rel=0.02)
    won = np.bincount(canvas.index[canvas.index >= 0], minlength=150)
    assert np.abs(found.gradients[:, PIXELS] - won[found.rows]).sum() < 0.1 * won.sum()


def test_harm_is_the_loss_that_removing_a_disk_saves():
    disks, *shot = scene(1)
    found = compared(disks.table, *shot)
    saved = [found.loss - compared(np.delete(disks.table, row, axis=0), *shot).loss for row in found.rows]
    np.testing.assert_allclose(found.gradients[:, HARM], saved, rtol=1e-3, atol=1)


def test_it_finds_the_exposure_of_a_photo_of_itself():
    disks, camera_from_map, target = scene(2, radii_px=(10, 20))
    canvas = Canvas(VIEW)
    canvas.draw(disks.surfels(), camera_from_map)
    target = target._replace(rgb=np.rint(canvas.colour() * [0.5, 0.8, 1.2]).clip(max=255).astype(np.uint8))
    for _ in range(6):
        target = target._replace(gain=compared(disks.table, camera_from_map, target, outlier=10).gain)
    np.testing.assert_allclose(target.gain, [0.5, 0.8, 1.2], rtol=0.02)


def test_black_photos_and_disks_out_of_view_have_no_gradient():
    disks, camera_from_map, target = scene(0)
    found = compared(disks.table, camera_from_map, target._replace(rgb=np.zeros_like(target.rgb)))
    assert found.loss == 0 and not found.gradients.any() and (found.gain == GAIN).all()
    assert not len(compared(disks.table, np.diag([-1, 1, -1, 1]) @ camera_from_map, target).rows)
