"""Every encoding, against pixels that plain numpy works out."""

import array
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import recording_makers as makers
from cairn_core import decoding
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError
from cairn_core.images import decode_photo
from cairn_core.pixel_formats import BitDepth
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
    assert abs(decode_photo(frame.photo()) - rgb.astype(float))[2:-2, 2:-2].max() <= 7


LAYOUTS = {
    "rgb": RGB,
    "bgr": RGB[..., ::-1],
    "rgba": packed(RGB, 0 * X),
    "bgra": packed(RGB[..., ::-1], 0 * X),
    "mono": packed(GREY),
    **{f"bayer_{pattern}": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("kind", "bits"), [("u1", 8), ("<u2", 16), (">u2", 16), ("<u2", 10), (">u2", 12)])
def test_interleaved_encodings_with_padded_rows(layout, kind, bits):
    values = (LAYOUTS[layout].astype(int) << bits - 8).astype(kind)
    if layout.endswith("a"):
        values[..., 3] = np.iinfo(kind).max
    rows, encoding = padded(values, 5), f"{layout}{8 * values.itemsize}"
    frame = decoding.decode_frame(makers.image(rows, encoding, rows.shape[1], kind == ">u2"))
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


@pytest.mark.parametrize("label", ["rgb8; jpeg compressed bgr8", "rgb8; jpeg compressed rgb8", "jpg", ""])
def test_a_jpeg_has_its_own_colours_whatever_its_label(label):
    """image_transport writes bgr8. Drivers that write rgb8 send ordinary JPEGs too."""
    message = makers.compressed(makers.encoded(RGB[..., ::-1], ".jpg"), label)
    assert_shows(decoding.decode_frame(message), GREY, RGB)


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
        (makers.compressed(makers.encoded(GREY.astype("f4"), ".tiff")), "float32"),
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


def test_a_dark_frame_of_a_12_bit_camera_stays_dark():
    bit_depth, levels = BitDepth(), []
    for value in (3000, 1000, 200, 3000):
        message = makers.image(np.full((HEIGHT, WIDTH), value, "<u2"), "mono16", 2 * WIDTH)
        levels.append(decoding.decode_frame(message, bit_depth).grey.mean())
    assert levels == [187, 62, 12, 187]


@pytest.mark.parametrize("gain", [4, 16, 256, 257])
def test_16_bits_that_were_made_of_8_give_those_back(gain):
    grey = np.arange(HEIGHT * WIDTH).astype(np.uint8).reshape(HEIGHT, WIDTH)
    frame = decoding.decode_frame(makers.image(grey.astype("<u2") * gain, "mono16", 2 * WIDTH))
    assert np.array_equal(frame.grey, grey)


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("bits", [10, 16])
def test_compressed_images_of_16_bits(suffix, bits):
    for pixels, label in ((RGB[..., ::-1], "rgb16; compressed bgr16"), (mosaic("bggr"), "bayer_bggr16")):
        data = makers.encoded(pixels.astype("u2") << bits - 8, suffix)
        assert_shows(decoding.decode_frame(makers.compressed(data, label)), GREY, RGB)


@pytest.mark.parametrize("step", [0, WIDTH // 2, WIDTH * 3 // 2, 4 * WIDTH])
def test_a_wrong_step_is_ignored_if_the_pixels_are_all_there(step):
    assert_shows(decoding.decode_frame(makers.image(RGB, "rgb8", step)), GREY, RGB)
    nv21 = np.append(packed(LUMA), packed(V, U)[::2, ::2])
    assert_shows(decoding.decode_frame(makers.image(nv21, "nv21", step)), LUMA, RGB)


def test_the_last_row_needs_no_padding():
    message = makers.image(padded(RGB).ravel()[:-6], "rgb8", 3 * WIDTH + 6)
    assert_shows(decoding.decode_frame(message), GREY, RGB)


def rvl(depths):
    """The paper's encoder, one pixel at a time."""
    numbers, pixels, previous = [], depths.ravel().tolist(), 0
    while pixels:
        zeros = len(list(takewhile(lambda value: not value, pixels)))
        run = list(takewhile(bool, pixels[zeros:]))
        numbers += [zeros, len(run)]
        for value in run:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        pixels = pixels[zeros + len(run) :]
    nibbles = ""
    for number in numbers:
        digits = [int(digit) for digit in reversed(f"{number:o}")]
        nibbles += "".join(f"{digit + 8:x}" for digit in digits[:-1]) + str(digits[-1])
    words = [int(nibbles[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(nibbles), 8)]
    return struct.pack(f"<II{len(words)}I", *depths.shape[::-1], *words)


@given(arrays("u2", st.tuples(st.integers(1, 30), st.integers(1, 30)), elements=st.integers(0, 65534)))
def test_rvl_gives_back_any_depth_image(millimetres):
    depth = decode_depth(makers.compressed(bytes(12) + rvl(millimetres), "16UC1; compressedDepth rvl"))
    assert (np.rint(depth.depth_m * 1000) == millimetres).all()


def test_rvl_of_floats_holds_inverse_depth():
    data = struct.pack("<i2f", 0, 10100, -1009) + rvl(np.array([[0, 1011, 4041]]))
    assert decode_depth(makers.compressed(data, "32FC1; compressedDepth rvl")).depth_m.tolist() == [[0, 5, 2]]


def stating(suffix, width, height):
    """A small file that states another size."""
    data = makers.encoded(packed(GREY), suffix)
    if suffix == ".jpg":
        return data.replace(struct.pack(">HH", HEIGHT, WIDTH), struct.pack(">HH", height, width), 1)
    if suffix == ".png":
        header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    for tag, old, new in ((256, WIDTH, width), (257, HEIGHT, height)):
        data = data.replace(struct.pack("<HHII", tag, 3, 1, old), struct.pack("<HHII", tag, 3, 1, new))
    return data


@pytest.mark.parametrize(
    ("decode", "message"),
    [
        *(
            (decoding.decode_frame, makers.compressed(stating(s, 30000, 20000)))
            for s in (".jpg", ".png", ".tiff")
        ),
        (decoding.decode_frame, replace(makers.image(RGB, width=30000), height=20000)),
        (decode_depth, replace(makers.image(RGB, "16UC1", width=30000), height=20000)),
        (
            decode_depth,
            makers.compressed(bytes(12) + stating(".png", 30000, 20000), "16UC1; compressedDepth"),
        ),
        (decode_depth, makers.compressed(struct.pack("<12xII", 30000, 20000), "16UC1; compressedDepth rvl")),
    ],
)
def test_a_giant_is_refused_by_the_size_that_it_states(decode, message):
    with pytest.raises(InputError, match="30000 x 20000 pixels, and the limit is 100 megapixels"):
        decode(message)


ENCODINGS = [f"{layout}{bits}" for layout in LAYOUTS for bits in (8, 16)] + ["yuyv", "uyvy", "nv21", "nv24"]


@settings(max_examples=300)
@given(st.sampled_from(ENCODINGS), *[st.integers(0, 6)] * 2, st.integers(0, 50), st.integers(0, 300))
def test_any_raw_message_is_a_frame_of_its_size_or_is_refused(encoding, width, height, step, length):
    message = replace(makers.image(RGB.ravel()[:length], encoding, step, width=width), height=height)
    with suppress(InputError):
        frame = decoding.decode_frame(message)
        assert frame.grey.shape == decode_photo(frame.photo()).shape[:2] == (height, width)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff", "rvl"])
@given(share=st.floats(0, 1), junk=st.binary(max_size=8))
def test_any_spoilt_file_is_decoded_or_refused(suffix, share, junk):
    """No junk is a cut, which is refused unless the pixels are all there."""
    whole = bytes(12) + rvl(X[:9] * Y[:9]) if suffix == "rvl" else makers.encoded(RGB, suffix)

    def decode(data):
        if suffix == "rvl":
            return decode_depth(makers.compressed(data, "16UC1; compressedDepth rvl")).depth_m
        return decoding.decode_frame(makers.compressed(data)).grey

    start = int(share**3 * len(whole))  # most often in the header
    with suppress(InputError):
        pixels = decode(whole[:start] + (junk and junk + whole[start + len(junk) :]))
        assert pixels.ndim == 2 and (junk or (pixels == decode(whole)).all())
