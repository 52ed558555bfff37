"""One short flight as each kind of rig publishes it, with what Cairn should make of it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

import recording_makers as makers
from cairn_core import px4
from cairn_core.geometry import pose_from_row
from cairn_core.measurements import Frame, GnssFix, ImuSample, Pressure
from recording_makers import HEIGHT, START_NS, WIDTH, header, make

START_US = START_NS // 1000
IMU_NS = [1000 * (START_US + 5000 * index) for index in range(40)]
GREYS = np.random.default_rng(0).integers(30, 220, (4, HEIGHT, WIDTH), np.uint8)
MOUNT = (0.1, 0.2, 0.3, -0.5, 0.5, -0.5, 0.5)  # of a camera that looks forward, in base_link
FRD = np.array([1, -1, -1])
BEST_EFFORT, LATCHED = "best effort", "latched"


@dataclass
class FieldRig:
    config: str
    topics: dict[str, list]
    terms: dict[str, set] = field(default_factory=dict)  # the others are reliable and volatile
    axes: np.ndarray = field(default_factory=lambda: np.ones(3))  # of its IMU, against forward-left-up
    lens_file: bool = False  # whether it needs makers.OST
    warning: str = ""
    fixes: int = 0
    pressures: int = 0
    has_depth: bool = False

    def check(self, rig, measurements, warnings):
        def of(kind):
            return [measurement for measurement in measurements if isinstance(measurement, kind)]

        assert [frame.stamp_ns for frame in of(Frame)] == makers.frame_stamps()
        assert abs(np.array([frame.grey for frame in of(Frame)], int) - GREYS).max() <= 2
        assert [sample.stamp_ns for sample in of(ImuSample)] == IMU_NS
        readings = np.array([sample[1:] for sample in of(ImuSample)]) * self.axes
        assert np.allclose(readings, [[gyro(t), accel(t)] for t in IMU_NS], atol=1e-5)
        assert np.allclose(np.diag([*self.axes, 1]) @ rig.body_from_camera, pose_from_row(MOUNT))
        assert [sample.pressure_pa for sample in of(Pressure)] == [96000] * self.pressures
        assert len(of(GnssFix)) == self.fixes
        assert rig.camera.pinhole.fx == (60 if self.lens_file else 50)
        assert all(frame.depth and frame.depth.depth_m[24, 32] == 2 for frame in of(Frame)) == self.has_depth
        assert [self.warning in warning for warning in warnings] == [True] * bool(self.warning)


def gyro(stamp_ns):
    return np.array([0.1, 0.2, 0.3]) + (stamp_ns - START_NS) * 1e-9


def accel(stamp_ns):
    return np.array([1.0, 2.0, 9.8]) - (stamp_ns - START_NS) * 5e-9


def imu(stamp_ns, frame, gyro_rad_s=(0, 0, 0), accel_m_s2=(0, 0, 0)):
    message = makers.imu(stamp_ns, frame)
    message.angular_velocity = make("geometry_msgs/Vector3", *gyro_rad_s)
    message.linear_acceleration = make("geometry_msgs/Vector3", *accel_m_s2)
    return message


def imus(frame, axes=1):
    return [imu(t, frame, gyro(t) * axes, accel(t) * axes) for t in IMU_NS]


def images(frame, encoding, pixels_of, step):
    messages = [
        makers.image(pixels_of(grey), encoding, step, stamp_ns=t)
        for grey, t in zip(GREYS, makers.frame_stamps(), strict=True)
    ]
    for message in messages:
        message.header.frame_id = frame
    return messages


def nv21(grey):
    return np.pad(np.vstack([grey, np.full((HEIGHT // 2, WIDTH), 128, np.uint8)]), ((0, 0), (0, 32)))


def nothing():
    """What camera_ros sends where it could not compress."""
    return make("sensor_msgs/CompressedImage", header(0, ""), "", np.empty(0, np.uint8))


def camera_ros(compressed):
    topics = {"/camera/camera_info": [makers.camera_info(k=[0] * 9, model="", d=(), frame="camera")]}
    if not compressed:
        raw = images("camera", "nv21", nv21, WIDTH + 32)
        return topics | {"/camera/image_raw": raw, "/camera/image_raw/compressed": [nothing()] * 4}
    jpegs = [cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, 100])[1] for grey in GREYS]
    frames = [
        make("sensor_msgs/CompressedImage", header(t, "camera"), "jpg", jpeg.ravel())
        for t, jpeg in zip(makers.frame_stamps(), jpegs, strict=True)
    ]
    return topics | {"/camera/image_raw/compressed": frames}


def usb_cam():
    """YUYV that is labelled UYVY, with too short a step."""
    frames = images("camera", "yuv422", lambda grey: np.dstack([grey, np.full_like(grey, 128)]), WIDTH)
    return {"/image_raw": frames, "/camera_info": [makers.camera_info(frame="camera")]}


def sensor_combined(index, stamp_ns):
    later_us = 0x7FFFFFFF if index == 7 else -1200 if 0 < index < len(IMU_NS) - 1 else 0
    felt = np.zeros(3) if index == 7 else accel(stamp_ns + 1000 * later_us)
    vectors = [np.float32(vector * FRD) for vector in (gyro(stamp_ns), felt)]
    fields = stamp_ns // 1000, vectors[0], 5000, later_us, vectors[1], 5000, 4 * (index in (3, 4)), 0, 1, 1
    return makers.TYPES.types[px4.MSGTYPE](*fields)


def mavros(camera):
    sensors = {
        "/mavros/imu/data_raw": imus("base_link"),
        "/mavros/imu/data": imus("base_link", 0),
        "/mavros/imu/static_pressure": [makers.pressure(960.0)] * 2,
        "/mavros/imu/diff_pressure": [makers.pressure(3.0)],
        "/mavros/global_position/raw/fix": [makers.gnss(status=-1), makers.gnss()],
    }
    links = [
        makers.transform("base_link", "base_link_frd", (0, 0, 0, 1, 0, 0, 0)),
        makers.transform("base_link", "camera", MOUNT),
    ]
    terms = {name: {BEST_EFFORT} for name in sensors} | {"/tf_static": {LATCHED}}
    topics = camera | sensors | {"/tf_static": links}
    return FieldRig("mavros,camera_ros", topics, terms, lens_file=True, warning="hPa", fixes=1, pressures=2)


def px4_dds():
    samples = {"/fmu/out/sensor_combined": [sensor_combined(*sample) for sample in enumerate(IMU_NS)]}
    topics = usb_cam() | samples | {"/tf_static": [makers.transform("base_link", "camera", MOUNT)]}
    terms = {"/fmu/out/sensor_combined": {BEST_EFFORT, LATCHED}, "/tf_static": {LATCHED}}
    return FieldRig("px4_dds,usb_cam", topics, terms, FRD, warning="2 IMU samples were clipped")


def ardupilot_dds():
    sensors = {"/ap/imu/experimental/data": imus("base_link_ned", FRD), "/ap/navsat": [makers.gnss()]}
    topics = usb_cam() | sensors | {"/ap/tf_static": [makers.transform("base_link", "camera", MOUNT)]}
    terms = {name: {BEST_EFFORT} for name in sensors} | {"/ap/tf_static": {LATCHED}}
    return FieldRig("ardupilot_dds,usb_cam", topics, terms, FRD, fixes=1)


def realsense(united):
    body, colour, depth = (f"camera_{name}_optical_frame" for name in ("gyro", "color", "depth"))
    # The accelerometer has a rate of its own, and one of its stamps steps back.
    accels_ns = [IMU_NS[0] + 16_000_000 * index - 3_000_000 for index in (0, 1, 2, 3, 2, *range(4, 15))]
    sensors = {
        "gyro/sample": [imu(t, body, gyro(t)) for t in IMU_NS],
        "accel/sample": [imu(t, "camera_accel_optical_frame", accel_m_s2=accel(t)) for t in accels_ns],
        **({"imu": imus(body)} if united else {}),
    }
    cameras = {
        "color/image_raw": images(colour, "rgb8", lambda grey: np.dstack([grey] * 3), 3 * WIDTH),
        "color/camera_info": [makers.camera_info(frame=colour)],
        "depth/image_rect_raw": images(depth, "16UC1", lambda g: np.full(g.shape, 2000, "<u2"), 2 * WIDTH),
        "depth/camera_info": [makers.camera_info(frame=depth)],
    }
    links = [
        makers.transform(body, colour, MOUNT),
        makers.transform(colour, depth, (0.015, 0, 0, 0, 0, 0, 1)),
    ]
    topics = {f"/camera/camera/{name}": messages for name, messages in (sensors | cameras).items()}
    terms = {f"/camera/camera/{name}": {BEST_EFFORT} for name in sensors} | {"/tf_static": {LATCHED}}
    return FieldRig("realsense", topics | {"/tf_static": links}, terms, has_depth=True)


RIGS = {
    "mavros and camera_ros in NV21": mavros(camera_ros(compressed=False)),
    "mavros and camera_ros in JPEG": mavros(camera_ros(compressed=True)),
    "px4 and usb_cam": px4_dds(),
    "ardupilot and usb_cam": ardupilot_dds(),
    "realsense in halves": realsense(united=False),
    "realsense united": realsense(united=True),
}
