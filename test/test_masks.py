"""Masks for propellers and legs: reading them, finding them, and keeping them out of tracks and photos."""

import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.spatial.transform import Rotation

from cairn_bringup.launch_file import read_launch
from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.errors import InputError
from cairn_core.images import compressed_frame
from cairn_core.measurements import Frame
from cairn_core.records import OBSERVATION, Key, Keyframe
from cairn_core.scan import Scan
from cairn_depth.photo import prepare
from cairn_tracking.airframe import Airframe, clear_observations
from cairn_tracking.fixtures import Fixtures
from tracking_runs import Run, seconds

CAMERA = Camera(Pinhole(640, 480, 480.0, 480.0, 319.5, 239.5), distortion=(0.15, 0.0, 0.0, 0.0))
SMALL = Pinhole(160, 120, 120.0, 120.0, 79.5, 59.5)


def painted(picture, ink):
    """A leg from the left, and a plate along the bottom."""
    (width, height), pen = picture.size, ImageDraw.Draw(picture)
    pen.line([(0, 0.2 * height), (0.2 * width, 0.6 * height)], ink, round(0.04 * width))
    pen.rectangle([(0, 0.78 * height), (width, height)], ink)
    return picture


def drawing(mode="L", paper="white", ink="black", size=(640, 480)):
    return painted(Image.new(mode, size, paper), ink)


def frame(mode="RGB", light=1.0):
    """With black specks, as shadows have."""
    tones = light * cv2.resize(np.random.default_rng(0).normal(110, 45, (120, 160)), (640, 480))
    return Image.fromarray(np.clip(tones[..., None] * [1.0, 0.9, 0.7], 0, 255).astype(np.uint8)).convert(mode)


HIDDEN = np.array(drawing()) == 0
NEAR = cv2.dilate(HIDDEN.view(np.uint8), np.ones((21, 21), np.uint8)) > 0
SAVED = {
    "grey.png": drawing,
    "colour.bmp": lambda: drawing("RGB"),
    "opaque.png": lambda: drawing("RGBA"),
    "palette.png": lambda: drawing("P"),
    "one bit.tif": lambda: drawing("1"),
    "sixteen bits.png": lambda: Image.fromarray(np.array(drawing(), np.uint16) * 257),
    "labels.png": lambda: drawing("L", 1, 0),
    "lossy.jpg": lambda: drawing("RGB"),
    "larger.png": lambda: drawing(size=(1640, 1232)),
    "smaller.png": lambda: drawing(size=(320, 240)),
    "layer.png": lambda: drawing("RGBA", (0, 0, 0, 0)),
    "cut out.png": lambda: drawing("LA", ink=(255, 0)),
    "erased frame.png": lambda: Image.merge("RGBA", [*frame().split(), drawing()]),
    "painted frame.jpg": lambda: painted(frame(), "black"),
}
REFUSED = {
    "inverted": (lambda: drawing("L", "black", "white"), "hides 7.% .* Invert"),
    "all black": (lambda: drawing("L", "black"), "hides 100%"),
    "all white": (lambda: drawing(ink="white"), "no black"),
    "a bare frame": (frame, "no black"),
    "a dark frame": (lambda: painted(frame(light=np.linspace(0, 1, 480)[:, None] ** 2), "black"), "shadows"),
    "red on a frame": (lambda: painted(frame(), "red"), "in colour"),
    "white on a layer": (lambda: drawing("RGBA", (0, 0, 0, 0), "white"), "Invert"),
    "another shape": (lambda: drawing(size=(640, 360)), "640 x 360 .* 640 x 480"),
}


def hidden_by(mask):
    return masks.clear(mask, (640, 480)) == 0


@pytest.mark.parametrize("name", SAVED)
def test_a_mask_is_read_as_people_save_it(tmp_path, name):
    SAVED[name]().save(tmp_path / name)
    hidden = hidden_by(Airframe(CAMERA, str(tmp_path / name)).mask)
    assert hidden[HIDDEN].all()
    assert hidden[~NEAR].mean() < 1e-3


@pytest.mark.parametrize("kind", REFUSED)
def test_a_doubtful_mask_is_refused_with_its_remedy(tmp_path, kind):
    make, message = REFUSED[kind]
    make().save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=f"{message}.* Paint"):
        Airframe(CAMERA, str(tmp_path / "mask.png"))


def test_a_file_that_is_no_picture_is_refused(tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(InputError, match="No such file"):
        Airframe(CAMERA, "~legs.png")
    for name, message in [("empty.png", "Save it as PNG"), ("gone.png", "No such file"), (".", "directory")]:
        with pytest.raises(InputError, match=message):
            Airframe(CAMERA, str(tmp_path / name))


def test_the_launch_files_hand_the_mask_to_tracking():
    assert read_launch("replay", ["bag:=b", "mask:=legs.png"])[0].parameters["mask"] == "legs.png"


@pytest.mark.parametrize(("max_pixels", "readout_s"), [(640 * 480, 0.0), (640 * 480, 0.03), (70_000, 0.0)])
def test_no_trace_of_what_is_hidden_reaches_any_level_of_a_photo(max_pixels, readout_s):
    tracks = np.zeros(20, OBSERVATION)
    tracks["pixel"], tracks["flow_px_s"] = np.random.default_rng(0).uniform(0, 480, (20, 2)), (900, 0)
    picture = cv2.imencode(".png", np.array(drawing("L", 200, 40)))[1].tobytes()
    camera = dataclasses.replace(CAMERA, readout_s=readout_s)
    photo = prepare(Keyframe(Key(0, 0, 0), 0, camera, picture, tracks, masks.pack(HIDDEN)), max_pixels)
    for image in (*photo.grey, photo.rgb):
        assert set(np.unique(image)) <= {0, 199, 200}
        assert 0.45 < (image > 0).mean() < 0.76


def test_finishing_drops_what_was_tracked_before_the_mask_was_known():
    tracks = np.zeros(3, OBSERVATION)
    tracks["track"], tracks["pixel"] = [1, 2, 3], [(320, 200), (320, 479.6), (64, 192)]
    assert clear_observations(Keyframe(Key(0, 0, 0), 0, CAMERA, b"", tracks, masks.pack(HIDDEN)))[
        "track"
    ] == [1]


def with_airframe(stream, from_s=0.0):
    """A plate full of screws and labels, which draws more corners than the wall does."""
    marks = cv2.resize(np.random.default_rng(0).choice(np.uint8([20, 20, 230]), (60, 80)), (640, 480))

    def cover(m):
        photo = cv2.imencode(".jpg", np.where(HIDDEN, marks, m.grey))[1]
        return compressed_frame(m.stamp_ns, photo.tobytes())

    return [cover(m) if isinstance(m, Frame) else m for m in stream if seconds(m) > from_s]


def tracks_on_airframe(keyframe):
    columns, rows = keyframe.observations["pixel"].astype(int).T
    return np.count_nonzero(HIDDEN[rows, columns])


def test_a_painted_mask_holds_no_track_and_stays_with_the_scan(stream, flight, tmp_path):
    drawing().save(tmp_path / "mask.png")
    run = Run(with_airframe(stream), mask=str(tmp_path / "mask.png"))
    assert not any(tracks_on_airframe(keyframe) for keyframe, _ in run.keyframes)
    assert run.live_error_m(flight) < 0.03
    run.store(tmp_path)
    (tmp_path / "mask.png").unlink()
    with Scan(tmp_path) as scan:
        assert hidden_by(scan.keyframe(0).mask)[HIDDEN].all()


def test_an_airframe_that_would_stop_the_start_is_found(stream, flight):
    covered = with_airframe(stream, from_s=3.0)
    assert not Run([m for m in covered if seconds(m) < 9], mask="none").odometry
    run = Run(covered)
    assert seconds(run.odometry[0]) < 9
    assert run.live_error_m(flight) < 0.03
    last, _ = run.keyframes[-1]
    assert not tracks_on_airframe(last)
    assert hidden_by(last.mask)[HIDDEN].mean() > 0.9
    assert not hidden_by(last.mask)[~cv2.dilate(NEAR.view(np.uint8), np.ones((15, 15))).view(bool)].any()
    assert "moved with the camera" in run.tracker.progress()["warnings"][0]


def test_nothing_is_found_in_a_clear_view(stream):
    assert not any(keyframe.mask for keyframe, _ in Run(stream).keyframes)


def found_share(pictures, turns_rad):
    fixtures = Fixtures(Camera(SMALL))
    for index, (picture, turn_rad) in enumerate(zip(pictures, turns_rad, strict=True)):
        fixtures.add(
            picture, 0.2 * index, np.array([4.0 * index, 0]), Rotation.from_rotvec(turn_rad).as_matrix()
        )
    return fixtures.find().mean()


def test_only_what_stays_while_the_camera_turns_across_it_is_taken_for_airframe():
    rng = np.random.default_rng(0)
    skyline = np.array(drawing("L", 220, 60, (160, 120)))
    wobbles_rad = rng.normal(0, 0.03, (14, 3))
    assert found_share([skyline] * 14, wobbles_rad) > 0.02

    assert found_share([skyline] * 14, np.zeros((14, 3))) == 0  # far away, in a glide
    assert found_share([skyline] * 14, np.outer(np.arange(14), [0.02, 0.02, 0.0])) == 0  # with a gyro's bias
    turned = [
        SMALL.matrix @ Rotation.from_rotvec(w).as_matrix().T @ np.linalg.inv(SMALL.matrix)
        for w in wobbles_rad
    ]
    gusty = [cv2.warpPerspective(skyline, h, (160, 120), borderMode=cv2.BORDER_REPLICATE) for h in turned]
    assert found_share(gusty, wobbles_rad) == 0

    cornice = np.where(np.arange(120)[:, None] < 50, np.uint8(220), np.full((120, 160), 60, np.uint8))
    assert found_share([cornice] * 14, wobbles_rad) == 0  # even if the climb made up for every nod
    subject = cv2.circle(np.full((120, 160), 220, np.uint8), (80, 60), 20, (60,), cv2.FILLED)
    assert found_share([subject] * 14, wobbles_rad) == 0  # held in the middle of an orbit
