import dataclasses

import ros_graph  # noqa: F401 (skips where there is no ROS)
import cv2
import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from scipy.spatial.transform import Rotation

from cairn_core import records
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import make_pose
from cairn_core.pending import merged
from cairn_core.records import Key, KeyframePoses, MapUpdate, Submap
from cairn_core.ros import convert, standard
from cairn_core.ros.catch_up import Backlog

RANDOM = np.random.default_rng(0)
KEY, STAMP_NS = Key(1_800_000_000_123_456_789, 2, 41), 1_800_000_009_999_999_999
VIEW = Pinhole(5, 3, 400.5, 401.25, 2.0, 1.5)


def table(kind, count):
    return np.frombuffer(RANDOM.integers(0, 120, count * kind.itemsize, np.uint8), kind)


def image(*channels, kind=np.float32):
    return (RANDOM.random((3, 10, *channels)) * 200).astype(kind)[:, ::2]  # not contiguous


def poses(count, scan=KEY.scan):
    matrices = make_pose(Rotation.random(3, random_state=0).as_matrix(), RANDOM.normal(size=(3, 3)))
    return KeyframePoses(scan, 7, np.array([0, 0, 2], np.int32)[:count], matrices[:count], True)


NOTHING = np.zeros((0, 0), np.float32)
LENS = Camera(VIEW, "equidistant", (0.1, -0.2, 0.3, 0.4))
SUBMAPS = [Submap(KEY, table(records.SURFEL, 9)), Submap(Key(5, 0, 1), table(records.SURFEL, 0))]
RECORDS = [
    ("keyframe", records.Keyframe(KEY, STAMP_NS, LENS, b"\xff\xd8\0photo", table(records.OBSERVATION, 4))),
    ("keyframe", records.Keyframe(KEY, 0, Camera(VIEW), b"x", table(records.OBSERVATION, 0), b"\x89PNG\0")),
    ("keyframe", records.Keyframe(KEY, 0, LENS, b"x", table(records.OBSERVATION, 0), depth=b"\x89PNG\0")),
    ("poses", poses(3)),
    ("poses", poses(0)),
    ("depth_frame", records.DepthFrame(KEY, STAMP_NS, VIEW, image(), image(), image(3, kind=np.uint8))),
    ("depth_frame", records.DepthFrame(KEY, 1, VIEW, NOTHING, NOTHING, np.zeros((0, 0, 3), np.uint8))),
    ("depth_frame", records.DepthFrame(KEY, 2, VIEW, image(), image(), image(3, kind=np.uint8), sensed=True)),
    ("map_update", MapUpdate(KEY, 3, SUBMAPS, [4, 8], 2**40)),
    ("map_update", MapUpdate(KEY, 1, [], [], 0)),
    ("model_view", records.ModelView(KEY, VIEW, image(), image(), image(3))),
]


def assert_same(a, b):
    assert type(a) is type(b)
    if dataclasses.is_dataclass(a):
        assert_same(list(vars(a).values()), list(vars(b).values()))
    elif isinstance(a, list):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        assert np.allclose(a, b, rtol=0, atol=1e-14) if a.dtype == float else a.tobytes() == b.tobytes()
    else:
        assert a == b


@pytest.mark.parametrize(("name", "record"), RECORDS)
def test_a_record_survives_the_wire(name, record):
    message = getattr(convert, f"{name}_to_msg")(record)
    arrived = deserialize_message(serialize_message(message), type(message))
    assert_same(getattr(convert, f"{name}_from_msg")(arrived), record)


def test_the_cloud_packs_colour_as_rviz_reads_it():
    surfels = np.zeros(2, records.SURFEL)
    surfels["position_m"], surfels["rgb"] = [[1, 2, 3], [4, 5, 6]], [[0x11, 0x22, 0x33], [255, 0, 0]]
    cloud = standard.cloud_to_msg(standard.header(0, "map"), surfels)
    assert [(field.name, field.offset) for field in cloud.fields] == [
        ("x", 0),
        ("y", 4),
        ("z", 8),
        ("rgb", 12),
    ]
    assert len(cloud.data) == cloud.row_step == cloud.width * cloud.height * cloud.point_step
    assert np.frombuffer(cloud.data, "<f4").reshape(2, 4)[:, :3].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert np.frombuffer(cloud.data, "<u4")[3::4].tolist() == [0x112233, 0xFF0000]


def test_the_compressed_view_keeps_red_red():
    message = standard.jpeg_to_msg(standard.header(0, "camera"), np.full((8, 8, 3), (200, 0, 0), np.uint8))
    bgr = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_COLOR)
    assert np.allclose(bgr, (0, 0, 200), atol=4)


def test_a_backlog_orders_ignores_repeats_and_names_its_gap():
    backlog = Backlog()

    def add(*keyframes, scan=KEY.scan):
        for keyframe in keyframes:
            backlog.add(convert.msg.Keyframe(key=convert.key_to_msg(Key(scan, 0, keyframe))))

    def take(table):
        return [message.key.keyframe for message in iter(lambda: backlog.take(table), None)]

    add(0, 0, 2)
    assert (take(poses(3)), backlog.missing) == ([0], 1)
    add(0, 1, 2)
    assert (take(poses(2)), backlog.missing) == ([1], None)  # the last has no pose yet
    assert take(poses(3)) == [2]
    add(0, scan=9)
    assert (take(poses(3)), take(poses(3, scan=9))) == ([], [0])


def test_merged_updates_do_what_the_two_would():
    def update(revision, changed, removed):
        submaps = [Submap(Key(1, 0, keyframe), table(records.SURFEL, revision)) for keyframe in changed]
        return MapUpdate(KEY, revision, submaps, removed, revision)

    both = merged(update(1, [0, 1, 2], [3, 4]), update(2, [1, 4], [2]))
    assert {submap.key.keyframe: len(submap.surfels) for submap in both.changed} == {0: 1, 1: 2, 4: 2}
    assert (sorted(both.removed), both.revision) == ([2, 3], 2)
