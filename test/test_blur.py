"""The blur gate: what it measures, what it must not mistake for blur, and what it lets through."""

import dataclasses

import cv2
import numpy as np
import pytest

from cairn_core.blur import HARMFUL_PX, smear_px, too_blurred
from cairn_core.camera import Camera, Pinhole
from cairn_core.measurements import Frame
from cairn_core.records import OBSERVATION, Key, Keyframe
from cairn_depth.photo import prepare
from cairn_tracking.smears import Smears

ROWS, COLUMNS = np.indices((480, 640))
NOISE = np.random.default_rng(0).normal(0, 2, ROWS.shape)
PIXELS = np.column_stack([COLUMNS[30::45, 30::45].ravel(), ROWS[30::45, 30::45].ravel()]).astype(float)


@pytest.fixture(scope="module")
def facade(stream):
    return [m for m in stream if isinstance(m, Frame)][110].grey


def heading(degrees):
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])


def shot(scene, length_px=0, degrees=0):
    """The mean of the scene over the exposure, with the sensor's noise, as JPEG."""
    steps = (np.arange(length_px or 1) - (length_px - 1) / 2)[:, None] * heading(degrees)
    moved = [cv2.getRectSubPix(scene.astype("f4"), (640, 480), (319.5 + x, 239.5 + y)) for x, y in steps]
    photo = cv2.imencode(".jpg", np.clip(np.mean(moved, axis=0) + NOISE, 0, 255).astype(np.uint8))[1]
    return cv2.imdecode(photo, cv2.IMREAD_GRAYSCALE)


def tracks(speed_px_s, degrees=0):
    table = np.zeros(len(PIXELS), OBSERVATION)
    table["pixel"], table["flow_px_s"] = PIXELS, speed_px_s * heading(degrees)
    return table


def measured_px(grey, speed_px_s=1500, degrees=0):
    return smear_px(grey, PIXELS, tracks(speed_px_s, degrees)["flow_px_s"])


@pytest.mark.parametrize("degrees", [0, 35, 90])
@pytest.mark.parametrize("length_px", [7, 15, 36])
def test_a_smear_is_measured_without_knowing_the_exposure(facade, length_px, degrees):
    assert measured_px(shot(facade, length_px, degrees), 1500, degrees) == pytest.approx(length_px, rel=0.2)


def test_vibration_passes_however_fast_it_turns(facade):
    assert not too_blurred(measured_px(shot(facade, 2), 3000), [0.0] * 8)


@pytest.mark.parametrize("degrees", [0, 4, 12, 25, 90])
@pytest.mark.parametrize("kind", ["blank", "dim", "soft", "boards"])
def test_a_sharp_picture_of_a_poor_subject_passes(facade, kind, degrees):
    scene = {
        "blank": 120 + COLUMNS / 20,
        "dim": facade / 10,
        "soft": cv2.GaussianBlur(facade, (0, 0), 3),
        "boards": np.random.default_rng(1).uniform(60, 200, 480)[np.cumsum(NOISE[:, 0] > 2.2)[ROWS]],
    }[kind]
    assert measured_px(shot(scene), 1500, degrees) < HARMFUL_PX


def test_a_camera_that_barely_moves_has_no_motion_blur(facade):
    assert measured_px(shot(facade, 15), speed_px_s=40) == 0
    assert smear_px(shot(facade, 15), PIXELS[:0], PIXELS[:0]) == 0


def test_blur_counts_at_the_matching_size(facade):
    photo = cv2.imencode(".jpg", shot(facade, 16))[1].tobytes()
    keyframe = Keyframe(Key(0, 0, 0), 0, Camera(Pinhole(640, 480, 500, 500, 320, 240)), photo, tracks(1500))
    assert prepare(keyframe, 640 * 480).blur_px == pytest.approx(16, rel=0.2)
    assert prepare(keyframe, 320 * 240).blur_px == pytest.approx(8, rel=0.2)
    still = dataclasses.replace(keyframe, observations=tracks(0))
    assert prepare(still, 640 * 480).blur_px == 0


def test_a_whip_pan_is_left_out_but_a_flight_that_is_smeared_throughout_is_not():
    whip = [0, 2, 14, 30, 25, 9, 28, 16, 0, 3]
    assert [blur_px for blur_px in whip if not too_blurred(blur_px, whip)] == [0, 2, 0, 3]
    dusk = [7, 9, 8, 11, 30, 8, 7, 10]
    assert [blur_px for blur_px in dusk if too_blurred(blur_px, dusk)] == [30]
    assert not too_blurred(30, [])


def test_a_flight_that_is_smeared_throughout_gets_a_warning(facade):
    sharp, smeared, smears = shot(facade), shot(facade, 8), Smears(1)
    for grey in [sharp] * 24 + [smeared] * 12:
        smears.add(grey, tracks(300))
    assert not smears.warnings()
    for _ in range(12):
        smears.add(smeared, tracks(300))
    assert "50% of the keyframes" in smears.warnings()[0]
