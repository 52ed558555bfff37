"""A depth camera's images: decoded, paired, registered, read from recordings, and simulated."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import recording_makers as makers
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.simulator.faults import DepthCamera, Outages
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.log import Log, open_flight
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.camera import Camera, Pinhole
from cairn_core.depth_images import decode_depth
from cairn_core.errors import InputError
from cairn_core.geometry import invert, make_pose
from cairn_core.measurements import DepthImage, Frame
from cairn_core.pairing import Pairing
from cairn_core.registration import Registration, Reprojection
from recording_makers import HEIGHT, WIDTH, encoded, frame_stamps, rig_topics, write, write_bag, write_tum

MILLIMETRES = np.linspace(400, 9000, HEIGHT * WIDTH).reshape(HEIGHT, WIDTH).astype(np.uint16)
MILLIMETRES[0, :4] = 0
METRES = MILLIMETRES / np.float32(1000)
MS = 1_000_000


def marked(values, *marks):
    values = values.copy()
    values[0, : len(marks)] = marks
    return values


def transported(pixels, encoding, a=0.0, b=0.0):
    return makers.compressed(
        struct.pack("<i2f", 0, a, b) + encoded(pixels), f"{encoding}; compressedDepth png"
    )


def depths(frame="optical", shift_ns=0, values=MILLIMETRES):
    height, width = values.shape
    made = [
        makers.image(values, "16UC1", 2 * width, stamp_ns=t + shift_ns, width=width) for t in frame_stamps()
    ]
    return [replace(image, height=height, header=replace(image.header, frame_id=frame)) for image in made]


def frames_of(path, **settings):
    recording = open_recording(path, [], None, ReadingSettings(**settings))
    return recording, [
        measurement for measurement in recording.measurements() if isinstance(measurement, Frame)
    ]


@pytest.mark.parametrize(
    "message",
    [
        makers.image(marked(MILLIMETRES, 65535), "16UC1", 2 * WIDTH),
        makers.image(MILLIMETRES.astype(">u2"), "mono16", 2 * WIDTH, big_endian=1),
        makers.image(np.pad(MILLIMETRES, ((0, 0), (0, 3))), "16UC1", 2 * WIDTH + 6),
        makers.image(marked(METRES, np.nan, np.inf, -np.inf, -1), "32FC1", 4 * WIDTH),
        makers.image(np.pad(METRES.astype(">f4"), ((0, 0), (0, 1))), "32FC1", 4 * WIDTH + 4, big_endian=1),
        makers.compressed(encoded(MILLIMETRES), "16UC1; png compressed"),
        transported(MILLIMETRES, "16UC1"),
        transported(
            np.where(METRES > 0, np.rint(10100 / np.maximum(METRES, 0.1) - 1009), 0).astype("u2"),
            "32FC1",
            10100,
            -1009,
        ),
    ],
)
def test_every_form_gives_the_same_metres(message):
    depth = decode_depth(message)
    assert depth.depth_m.dtype == np.float32 and depth.stamp_ns == makers.START_NS
    np.testing.assert_allclose(depth.depth_m, METRES, rtol=5e-4)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (makers.image(makers.picture()), "16UC1 in millimetres"),
        (makers.image(MILLIMETRES[:-1], "16UC1", 2 * WIDTH), "bytes"),
        (
            makers.compressed(encoded(makers.picture(), ".jpg"), "16UC1; jpeg compressed"),
            "distances are lost",
        ),
        (makers.compressed(b"\0" * 40, "16UC1; compressedDepth rvl"), "no whole RVL"),
        (makers.compressed(b"", "32FC1; compressedDepth png"), "no whole"),
    ],
)
def test_unusable_depth_names_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(message)


@pytest.mark.parametrize("seed", range(20))
def test_pairs_are_the_nearest_whatever_the_rates_and_the_order_of_arrival(seed):
    rng, pairing = np.random.default_rng(seed), Pairing(300 * MS)
    images = np.arange(60) * rng.choice([33, 67]) * MS
    stamps = np.arange(-5, 400) * rng.choice([11, 33, 67, 167]) * MS + rng.integers(33 * MS)
    lag_ns = rng.integers(-150, 150) * MS
    arrivals = [(t, pairing.add_image, t) for t in images.tolist()] + [
        (t + lag_ns, pairing.add_depth, t) for t in stamps.tolist()
    ]
    pairs = [
        pair for _, add, t in sorted(arrivals, key=lambda a: a[0]) for pair in add(t, t)
    ] + pairing.flush()
    assert [image for image, _ in pairs] == images.tolist()
    given = [depth for _, depth in pairs if depth is not None]
    assert len(set(given)) == len(given) > 5
    for image, depth in pairs[2:]:
        nearest = stamps[np.abs(stamps - image).argmin()]
        assert (
            depth == nearest
            if abs(nearest - image) < 13 * MS
            else depth is None or abs(depth - image) <= 35 * MS
        )


def test_images_do_not_wait_long_for_a_depth_camera_that_has_stopped():
    pairing, waiting = Pairing(300 * MS), []
    pairing.add_depth(0, "the last")
    for stamp_ns in range(0, 3000 * MS, 100 * MS):
        pairing.add_image(stamp_ns, stamp_ns)
        waiting.append(pairing.waiting)
    assert max(waiting) == 3 and waiting[-1] == 0


@pytest.mark.parametrize("distortion", [(0.0,) * 4, (0.1, -0.05, 0.001, 0.0)])
def test_depth_from_another_lens_lands_on_the_same_surface(distortion):
    def plane_depth_m(camera, plane_from_camera):
        rows, columns = np.indices((camera.pinhole.height, camera.pinhole.width))
        flat = camera.unproject(np.column_stack([columns.ravel(), rows.ravel()]))
        rises = np.column_stack([flat, np.ones(len(flat))]) @ plane_from_camera[2, :3]
        return (-plane_from_camera[2, 3] / rises).reshape(rows.shape).astype(np.float32)

    def pose(turn, shift):
        return make_pose(Rotation.from_rotvec(turn).as_matrix(), np.array(shift))

    colour, own = (
        Camera(Pinhole(160, 120, 150, 151, 80, 59), "radtan", distortion),
        Camera(Pinhole(106, 80, 70, 70, 52, 41)),
    )
    camera_from_depth, plane_from_camera = (
        pose([0.01, -0.02, 0.01], [0.05, 0, 0.01]),
        pose([0.2, 0.3, 0], [0, 0, -2]),
    )
    measured = DepthImage(5, plane_depth_m(own, plane_from_camera @ camera_from_depth))
    seen = Reprojection(colour, own, camera_from_depth)(measured)
    error_m = seen.depth_m - plane_depth_m(colour, plane_from_camera)
    assert seen.stamp_ns == 5 and np.abs(error_m).max() < 0.04 and abs(error_m.mean()) < 0.002
    astray = Reprojection(colour, own, invert(camera_from_depth))(measured)
    assert np.abs(astray.depth_m - seen.depth_m).mean() > 0.02


@pytest.mark.parametrize("name", ["bag", "old.bag"])
def test_a_bags_aligned_depth_is_found_and_needs_no_imu(tmp_path, name):
    topics = rig_topics() | {
        "/camera/aligned_depth_to_color/image_rect_raw": depths(shift_ns=9 * MS),
        "/camera/depth/image_rect_raw": depths("depth_optical", values=MILLIMETRES // 2),
        "/depth_camera/ir/image_raw": depths(values=MILLIMETRES // 5),
        "/thermal/image_raw": depths(values=MILLIMETRES // 3),
        "/cairn/view_depth": depths(values=MILLIMETRES // 4),
    }
    del topics["/imu/data_raw"]
    recording, frames = frames_of(write_bag(tmp_path / name, topics))
    assert recording.rig.has_depth and not recording.rig.has_imu and not recording.warnings
    assert [frame.depth.stamp_ns - frame.stamp_ns for frame in frames] == [9 * MS] * 4
    np.testing.assert_array_equal(frames[3].depth.depth_m, METRES)


def test_a_bags_unaligned_depth_is_registered(tmp_path):
    topics = rig_topics() | {
        "/depth/image_raw": depths("depth_optical", values=np.full((HEIGHT, WIDTH), 2000, np.uint16)),
        "/depth/camera_info": [makers.camera_info(frame="depth_optical")],
    }
    topics["/tf_static"].append(makers.transform("optical", "depth_optical", (0.2, 0, 0.1, 0, 0, 0, 1)))
    depth_m = frames_of(write_bag(tmp_path / "bag", topics))[1][0].depth.depth_m
    assert depth_m[24, 32] == pytest.approx(2.1) and not depth_m[:, :4].any()


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"/depth/image": depths("other")}, "no camera_info"),
        ({"/depth/image": depths("other"), "/depth/camera_info": [makers.camera_info()]}, "/tf_static"),
        ({"/depth/image": depths(shift_ns=10**10)}, "one clock"),
        ({"/depth/image": depths(values=MILLIMETRES[:30])}, "different views"),
        ({"/left/depth": depths("a"), "/right/depth": depths("b")}, "several depth cameras"),
    ],
)
def test_depth_that_cannot_be_used_is_refused_with_a_way_round(tmp_path, extra, cause):
    bag = write_bag(tmp_path / "bag", rig_topics() | extra)
    with pytest.raises(InputError, match=f"{cause}.*--set reading.depth="):
        frames_of(bag)
    recording, frames = frames_of(bag, depth="none")
    assert not recording.rig.has_depth and [frame.depth for frame in frames] == [None] * 4


def test_a_thermal_camera_is_not_taken_for_depth_unasked(tmp_path):
    bag = write_bag(tmp_path / "bag", rig_topics() | {"/sensor/image": depths()})
    recording, frames = frames_of(bag)
    assert frames[0].depth is None and "reading.depth=/sensor/image" in recording.warnings[0]
    assert frames_of(bag, depth="sensor/image")[1][0].depth is not None


def test_a_tum_folder_keeps_the_frames_whose_depth_is_missing_or_spoilt(tmp_path):
    write(write_tum(tmp_path) / "depth/a.png", encoded(MILLIMETRES[::2, ::2] * 5))
    write(tmp_path / "depth/b.png", b"\x89PNG")
    write(
        tmp_path / "depth.txt",
        "# stamp file\n4.01 depth/a.png\n0.99 depth\\a.png\n2.0 depth/b.png\n2.5 depth/a.png\n",
    )
    recording, frames = frames_of(tmp_path)
    assert [frame.depth is not None for frame in frames] == [True, False, False, True]
    np.testing.assert_allclose(frames[3].depth.depth_m[::2, ::2], METRES[::2, ::2], rtol=0.011)
    assert "b.png" in recording.warnings[0] and recording.warnings[1].startswith("2 of 4 frames")
    assert frames_of(tmp_path, tum_depth_per_m=1000.0)[1][0].depth.depth_m[2, 2] == pytest.approx(
        5 * METRES[2, 2], rel=0.011
    )


def test_millimetres_and_empty_images_in_a_tum_folder_are_pointed_out(tmp_path):
    write(write_tum(tmp_path) / "mm.png", encoded(MILLIMETRES // 2))
    write(tmp_path / "empty.png", encoded(0 * MILLIMETRES))
    write(tmp_path / "depth.txt", "1.0 empty.png\n2.0 mm.png\n3.0 mm.png\n4.0 mm.png\n")
    with pytest.raises(InputError, match=r"may hold millimetres.*tum_depth_per_m=1000.*give 5000"):
        frames_of(tmp_path)
    for per_m in (1000.0, 5000.0):
        (empty,) = frames_of(tmp_path, tum_depth_per_m=per_m)[0].warnings
        assert empty.startswith("1 of 4 frames")


def test_enlarged_depth_keeps_slopes_smooth_and_edges_sharp():
    def depth_m(view):
        x = view.rays(np.arange(view.height)[:, None], np.arange(view.width))[..., 0]
        return np.where(x < 0, 2 / (1 + 0.3 * x), 5).astype(np.float32)

    view = Pinhole(96, 72, 90, 90, 47.5, 35.5)
    enlarged = Registration(Camera(view))(DepthImage(0, depth_m(view.resized(32, 24)))).depth_m
    np.testing.assert_allclose(enlarged, depth_m(view), rtol=0.005)
    np.testing.assert_allclose(enlarged[:, 1:46], depth_m(view)[:, 1:46], rtol=1e-4)


def test_the_simulated_sensor_has_a_kinects_errors_and_holes():
    plan = replace(SHORT, depth_camera=DepthCamera(range_m=(0.5, 8.0)), outages=Outages(depth_s=((8, 9),)))
    simulation = Simulation(plan)
    log, found = Log(simulation), []
    for exposure in log.exposures[5:110:15]:
        true_m = simulation.render(simulation.world_from_camera(exposure.time_s)).depth_m
        found.append((true_m, log.depth(exposure)[1] / 1000))
    true_m, depth_m = np.moveaxis(found, 1, 0)
    assert 0.05 < (depth_m[(true_m > 0.5) & (true_m < 8)] == 0).mean() < 0.4 and depth_m.max() < 8.8
    for at_m in (2.0, 6.0):
        errors_m = (depth_m - true_m)[(np.abs(true_m / at_m - 1) < 0.05) & (depth_m > 0)]
        assert 1.48 * np.median(np.abs(errors_m)) == pytest.approx(0.0018 * at_m**2, rel=0.5)
    assert not log.depth(log.exposures[125])[1].any()


@pytest.mark.parametrize("raw", [False, True])
def test_a_simulated_bag_reads_back_with_its_depth(tmp_path, raw):
    sensor = DepthCamera(delay_s=0.012)
    plan = replace(SHORT, rows=0, rest_s=0.4, image_size=(160, 120), raw_images=raw, depth_camera=sensor)
    write_flight(tmp_path, plan)
    direct = [
        measurement for measurement in open_flight(plan).measurements() if isinstance(measurement, Frame)
    ]
    for frame, same in zip(frames_of(tmp_path / "bag")[1], direct, strict=True):
        assert frame.depth.stamp_ns == same.depth.stamp_ns == frame.stamp_ns + 12 * MS
        assert frame.depth.depth_m.any() and np.array_equal(frame.depth.depth_m, same.depth.depth_m)
