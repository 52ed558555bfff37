"""Ways to spoil a simulated flight's bag, as rigs do. Each spoiler is a function of the bag's messages."""

import math
from collections import defaultdict

import cv2
import numpy as np
from rosbags import rosbag2
from scipy.spatial.transform import Rotation

from cairn_bringup.recordings.bag import Bag
from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.decoding import stamp_ns
from cairn_core.geometry import invert, make_pose, pose_from_row, row_from_pose
from recording_makers import TYPES, encoded

IMAGE, INFO, IMU = "/camera/image_raw/compressed", "/camera/camera_info", "/imu/data_raw"
GNSS, BAROMETER, MOUNT = "/gnss/fix", "/baro/pressure", "/tf_static"
GYRO, ACCEL = "angular_velocity", "linear_acceleration"
ALWAYS = (-math.inf, math.inf)


def spoil(bag, path, *spoilers):
    """Write a spoilt copy. A topic that loses all its messages stays listed, as a silent one does."""
    topics = defaultdict(list)
    with Bag(bag) as opened:
        for topic, logged_ns, cdr in opened.messages(opened.counts):
            topics[topic].append((logged_ns, bytes(cdr)))
    for spoiler in spoilers:
        spoiler(topics)
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        lines = {topic: writer.add_connection(*topic, typestore=TYPES) for topic in topics}
        records = [(lines[topic], *record) for topic in topics for record in topics[topic]]
        for record in sorted(records, key=lambda record: record[1]):
            writer.write(*record)
    return path


def _named(topics, name):
    return next(topic for topic in topics if topic.name == name)


def _during(span_s, logged_ns):
    return span_s[0] <= (logged_ns - EPOCH_NS) * 1e-9 < span_s[1]


def edited(name, change, span_s=ALWAYS, every=1):
    """`change` alters a message in place."""

    def spoiler(topics):
        topic = _named(topics, name)
        for index, (logged_ns, cdr) in enumerate(topics[topic]):
            if index % every == 0 and _during(span_s, logged_ns):
                change(message := TYPES.deserialize_cdr(cdr, topic.msgtype))
                topics[topic][index] = logged_ns, bytes(TYPES.serialize_cdr(message, topic.msgtype))

    return spoiler


def _rewritten(name, rewrite):
    def spoiler(topics):
        topic = _named(topics, name)
        topics[topic] = rewrite(topics[topic])

    return spoiler


def without(name):
    return lambda topics: topics.pop(_named(topics, name))


def silent(name, span_s=ALWAYS):
    return _rewritten(name, lambda records: [r for r in records if not _during(span_s, r[0])])


def thinned(name, every):
    return _rewritten(name, lambda records: records[::every])


def delayed(name, by_s):
    """It arrives late, with true stamps."""
    return _rewritten(name, lambda records: [(at_ns + round(by_s * 1e9), cdr) for at_ns, cdr in records])


def restamped(name, stamp_of, span_s=ALWAYS, every=1):
    def change(message):
        stamp = message.header.stamp
        stamp.sec, stamp.nanosec = divmod(stamp_of(stamp_ns(stamp)), 10**9)

    return edited(name, change, span_s, every)


def shifted(name, by_s, span_s=ALWAYS, every=1):
    return restamped(name, lambda at_ns: at_ns + round(by_s * 1e9), span_s, every)


def coarse(name, step_s):
    """Stamped on arrival, in batches."""
    return restamped(name, lambda at_ns: at_ns - at_ns % round(step_s * 1e9))


def readings(field, new, span_s=ALWAYS, every=1):
    """`new` maps the gyro's or the accelerometer's three values."""

    def change(message):
        vector = getattr(message, field)
        vector.x, vector.y, vector.z = new(np.array([vector.x, vector.y, vector.z]))

    return edited(IMU, change, span_s, every)


def scaled(field, factors):
    return readings(field, lambda values: values * factors)


def shaken(field, sigma):
    rng = np.random.default_rng(0)
    return readings(field, lambda values: values + rng.normal(0.0, sigma, 3))


def remounted(new):
    """`new` maps the stated imu_from_camera."""

    def change(message):
        at, turn = message.transforms[0].transform.translation, message.transforms[0].transform.rotation
        pose = pose_from_row(np.array([at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w]))
        at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w = row_from_pose(new(pose))

    return edited(MOUNT, change)


def turned(*rotation_deg):
    turn = make_pose(Rotation.from_rotvec(rotation_deg, degrees=True).as_matrix(), np.zeros(3))
    return remounted(lambda pose: pose @ turn)


def inverted():
    return remounted(invert)


def lever(factor):
    return remounted(lambda pose: make_pose(pose[:3, :3], factor * pose[:3, 3]))


def intrinsics(new):
    """`new` maps the flat camera matrix."""
    return edited(INFO, lambda info: setattr(info, "k", np.array(new(info.k), float)))


def focal(factor):
    return intrinsics(lambda k: k * [factor, 1, 1, 1, factor, 1, 1, 1, 1])


def pictures(new, span_s=ALWAYS):
    """`new` maps a grey picture."""

    def change(message):
        picture = new(cv2.imdecode(message.data, cv2.IMREAD_GRAYSCALE))
        message.data = np.frombuffer(encoded(picture, ".jpg"), np.uint8)

    return edited(IMAGE, change, span_s)


def truncated(span_s=ALWAYS, every=1):
    return edited(IMAGE, lambda message: setattr(message, "data", message.data[:100]), span_s, every)


def frozen(span_s=ALWAYS):
    first = []

    def change(message):
        first.append(message.data)
        message.data = first[0]

    return edited(IMAGE, change, span_s)


def smeared(length_px):
    return pictures(lambda grey: cv2.blur(grey, (length_px, 1)))


def defocused(sigma_px):
    return pictures(lambda grey: cv2.GaussianBlur(grey, (0, 0), sigma_px))


def dimmed(gain, level=0.0, span_s=ALWAYS):
    """With the sensor's noise on top."""
    noise = np.random.default_rng(0).normal(level, 1.5, (2000, 2000)).astype(np.float32)
    rows = iter(np.random.default_rng(1).integers(900, size=10**4))

    def new(grey):
        row, (height, width) = next(rows), grey.shape
        return cv2.addWeighted(grey, gain, noise[row : row + height, :width], 1.0, 0.0, dtype=cv2.CV_8U)

    return pictures(new, span_s)


def no_fix():
    return edited(GNSS, lambda fix: setattr(fix.status, "status", -1))


def pressure_unit(factor):
    return edited(BAROMETER, lambda sample: setattr(sample, "fluid_pressure", sample.fluid_pressure * factor))


def usb_cam_sample():
    return intrinsics(lambda _: [438.783367, 0, 305.593336, 0, 437.302876, 243.738352, 0, 0, 1])
