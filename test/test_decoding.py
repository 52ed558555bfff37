import array
import struct

import cv2
import numpy as np
import pytest

import recording_makers as makers
from cairn_core import decoding
from cairn_core.errors import InputError
from recording_makers import HEIGHT, START_NS, WIDTH

# Smooth, and different in each channel and direction, so that any swap or shear shows.
Y, X = np.mgrid[:HEIGHT, :WIDTH]
RGB = np.dstack([230 - X, 70 + 2 * Y, 20 + X + Y]).astype(np.uint8)
GREY = RGB @ [0.299, 0.587, 0.114]
LUMA = 16 + GREY * 219 / 255
U, V = 128 + (RGB[..., 2] - GREY) * 0.4958, 128 + (RGB[..., 0] - GREY) * 0.6266


def mosaic(pattern):
    channel = np.array(["rgb".index(colour) for colour in pattern]).reshape(2, 2)[Y % 2, X % 2]
    return RGB[Y, X, channel]


def padded(rows, padding=6):
    rows = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    return np.pad(rows, ((0, 0), (0, padding)), constant_values=255)


def packed(*planes):
    return np.dstack(planes).round().astype(np.uint8)


def assert_shows(frame, grey, rgb):
    assert frame.stamp_ns == START_NS
    assert frame.grey.dtype == np.uint8 and frame.grey.flags.c_contiguous and frame.grey.flags.writeable
    assert abs(frame.grey - grey.astype(float))[2:-2, 2:-2].max() <= 2
    assert abs(decoding.decode_photo(frame.photo()) - rgb.astype(float))[2:-2, 2:-2].max() <= 7


LAYOUTS = {
    "rgb": RGB,
    "bgr": RGB[..., ::-1],
    "rgba": packed(RGB, 0 * X),
    "bgra": packed(RGB[..., ::-1], 0 * X),
    "mono": packed(GREY),
    **{f"bayer_{pattern}": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["u1", "<u2", ">u2"])
def test_interleaved_encodings_with_padded_rows(layout, kind):
    bits = 8 * np.dtype(kind).itemsize
    rows = padded((LAYOUTS[layout].astype(int) << bits - 8).astype(kind))
    frame = decoding.decode_frame(makers.image(rows, f"{layout}{bits}", rows.shape[1], kind == ">u2"))
    assert_shows(frame, GREY, GREY[..., None] if layout == "mono" else RGB)


@pytest.mark.parametrize("encoding", ["yuv422", "uyvy", "yuv422_yuy2", "yuyv"])
def test_yuv_422_with_padded_rows(encoding):
    chroma = np.where(X % 2, V, U)
    rows = padded(packed(LUMA, chroma) if "yuy" in encoding else packed(chroma, LUMA))
    assert_shows(decoding.decode_frame(makers.image(rows, encoding, rows.shape[1])), LUMA, RGB)


@pytest.mark.parametrize("label", ["yuv422", "yuv422_yuy2"])
@pytest.mark.parametrize("luma_first", [True, False])
def test_yuv_422_with_the_wrong_label_and_too_short_a_step(label, luma_first):
    luma = LUMA + np.random.default_rng(0).normal(0, 4, LUMA.shape)  # a wall's grain
    chroma = np.where(X % 2, V, U)
    pixels = packed(luma, chroma) if luma_first else packed(chroma, luma)
    assert (decoding.decode_frame(makers.image(pixels, label, step=WIDTH)).grey == luma.round()).all()


@pytest.mark.parametrize(
    ("encoding", "pairs"),
    [
        ("nv12", padded(packed(U, V)[::2, ::2])),
        ("nv21", padded(packed(V, U)[::2, ::2])),
        ("nv24", padded(packed(U, V), 12)),
    ],
)
def test_planar_yuv_with_padded_rows(encoding, pairs):
    data = np.append(padded(packed(LUMA)), pairs)
    assert_shows(decoding.decode_frame(makers.image(data, encoding, WIDTH + 6)), LUMA, RGB)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff"])
def test_the_codec_is_told_by_the_bytes_and_jpeg_and_png_are_kept(suffix):
    data = makers.encoded(RGB[..., ::-1], suffix)
    message = makers.compressed(data, "rgb8; png compressed bgr8")
    message.data = array.array("B", data)  # as rclpy has it
    frame = decoding.decode_frame(message)
    assert_shows(frame, GREY, RGB)
    assert (frame.photo() == data) == (suffix != ".tiff")


def test_a_compressed_mosaic_is_demosaiced_unless_the_publisher_did_that():
    as_mosaic = makers.compressed(makers.encoded(mosaic("grbg")), "bayer_grbg8; png compressed ")
    as_colour = makers.compressed(makers.encoded(RGB[..., ::-1]), "bayer_grbg8; png compressed bgr8")
    assert_shows(decoding.decode_frame(as_mosaic), GREY, RGB)
    assert_shows(decoding.decode_frame(as_colour), GREY, RGB)


def test_exif_orientation_does_not_turn_the_image_away_from_its_calibration():
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x0112, 3, 1, 6, 0)
    jpeg = makers.encoded(RGB[..., ::-1], ".jpg")
    turned = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    assert cv2.imdecode(np.frombuffer(turned, np.uint8), cv2.IMREAD_GRAYSCALE).shape == (WIDTH, HEIGHT)
    assert_shows(decoding.decode_frame(makers.compressed(turned)), GREY, RGB)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (makers.image(RGB, "h264"), "'h264' is not supported"),
        (makers.image(makers.picture(), "rgb8", step=WIDTH), "step is 64"),
        (makers.image(RGB[:-1], "rgb8", step=3 * WIDTH), "9024 bytes"),
        (makers.image(makers.picture(), "nv21"), "0 bytes"),
        (makers.image(RGB, "yuyv", step=3 * WIDTH, width=63), "odd size"),
        (makers.image(RGB, "16UC1", step=2 * WIDTH), "depth image"),
        (makers.compressed(b""), "no whole JPEG"),
        (makers.compressed(makers.encoded(RGB, ".jpg")[:-100]), "no whole JPEG"),
        (makers.compressed(makers.encoded(RGB)[:-100]), "no whole JPEG"),
    ],
)
def test_undecodable_images_name_the_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decoding.decode_frame(message)


@pytest.mark.parametrize("little_endian", [True, False])
def test_the_serialized_imu_decoder_agrees_with_the_plain_one_at_every_alignment(little_endian):
    for length in range(17):
        message = makers.imu(frame="x" * length)
        cdr = bytes(makers.TYPES.serialize_cdr(message, message.__msgtype__, little_endian=little_endian))
        expected = (START_NS, (0.1, 0.2, 0.3), (1, 2, 9.8))
        assert decoding.decode_serialized_imu(cdr) == decoding.decode_imu(message) == expected
        with pytest.raises(InputError, match="damaged"):
            decoding.decode_serialized_imu(cdr[:-1])


def test_gnss_has_sigmas_only_where_the_receiver_knows_them():
    assert decoding.decode_gnss(makers.gnss()) == (START_NS, 47, 8, 450, (2, 3, 4))
    assert decoding.decode_gnss(makers.gnss(status=-1)) is None
    for unknown in (makers.gnss(covariance_type=0), makers.gnss(variances=(-1, 1, 1))):
        assert np.isnan(decoding.decode_gnss(unknown).sigma_m).all()
