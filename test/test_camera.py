import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cairn_core.camera import Camera, Pinhole

SMALL = st.floats(-0.003, 0.003)
PINHOLES = st.builds(
    Pinhole,
    st.just(640),
    st.just(480),
    st.floats(280, 900),
    st.floats(280, 900),
    st.floats(290, 350),
    st.floats(210, 270),
)
PLUMB_BOB = st.tuples(st.floats(-0.45, 0.25), st.floats(-0.2, 0.2), SMALL, SMALL, st.floats(-0.05, 0.05))
RATIONAL = st.tuples(SMALL, SMALL).map(lambda tilt: (5.2, 3.3, *tilt, 0.17, 5.6, 5.1, 0.9))
FISHEYE = st.tuples(st.floats(-0.03, 0.06), st.floats(-0.01, 0.02), SMALL, SMALL)
CAMERAS = st.builds(Camera, PINHOLES, st.just("radtan"), PLUMB_BOB | RATIONAL) | st.builds(
    Camera, PINHOLES, st.just("equidistant"), FISHEYE
)


def seen_rays(camera):
    """Within 65 degrees of the axis, short of where the lens folds, and in the picture."""
    rays = np.insert(np.mgrid[-2:2:61j, -2:2:61j].reshape(2, -1).T, 2, 1.0, axis=1)
    rays = rays[np.hypot(*rays.T[:2]) < min(2.1, 0.8 * camera.reach)]
    pixels = camera.project(rays)
    return rays[((pixels >= 0) & (pixels <= (639, 479))).all(axis=1)]


@given(CAMERAS, st.floats(0.1, 100))
def test_projection_is_opencvs_at_any_depth(camera, depth_m):
    rays, terms = (
        seen_rays(camera),
        (np.zeros(3), np.zeros(3), camera.pinhole.matrix, np.array(camera.distortion)),
    )
    project = cv2.fisheye.projectPoints if camera.model == "equidistant" else cv2.projectPoints
    assert np.allclose(camera.project(depth_m * rays), project(rays[:, None], *terms)[0][:, 0], atol=1e-6)


@given(CAMERAS)
def test_unprojecting_undoes_projecting(camera):
    rays = seen_rays(camera)
    back = np.insert(camera.unproject(pixels := camera.project(rays)), 2, 1.0, axis=1)
    assert abs(back - rays).max() < 2e-3 and abs(camera.project(back) - pixels).max() < 0.1


@given(CAMERAS)
def test_the_map_for_straightening_is_the_projection(camera):
    view = camera.pinhole.resized(16, 12)
    rays = view.rays(*np.indices((12, 16))).reshape(-1, 3)
    assert np.allclose(camera.sources(view).reshape(2, -1).T, camera.project(rays), atol=0.01)


@given(PINHOLES, st.integers(16, 2000), st.integers(16, 2000))
def test_a_resized_picture_keeps_the_rays_of_its_edges(lens, width, height):
    def edges(view):
        return view.rays(np.array([-0.5, view.height - 0.5]), np.array([-0.5, view.width - 0.5]))

    assert np.allclose(edges(lens.resized(width, height)), edges(lens))


def test_the_corners_of_a_strong_lens_come_back():
    camera = Camera(Pinhole(640, 480, 300, 300, 320, 240), "radtan", (-0.28, 0.07, 0.001, -0.001))
    corners = np.array([[0.0, 0], [639, 0], [0, 479], [639, 479]])
    assert np.allclose(
        camera.project(np.insert(camera.unproject(corners), 2, 1.0, axis=1)), corners, atol=0.01
    )


def test_a_pixel_beyond_the_fold_of_a_lens_gets_no_ray_that_could_be_taken_for_true():
    camera = Camera(Pinhole(640, 480, 400, 400, 320, 240), "radtan", (-1 / 3, 0.0, 0.0, 0.0))
    assert camera.reach == pytest.approx(1.0, abs=1e-3)  # where r - r^3 / 3 turns back, 267 px out
    inside, beyond = camera.unproject(np.array([[320 + 400 * (0.9 - 0.243), 240], [600, 240]]))
    assert np.allclose(inside, (0.9, 0), atol=1e-5) and beyond[0] > 50
