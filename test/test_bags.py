"""Bags as recorders, converters, people and power cuts leave them."""

import shutil
import sqlite3
import struct
import tracemalloc
from contextlib import closing
from functools import partial

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import bag_files as files
import recording_makers as makers
from bag_files import each_packed, pack_file, write_db3, write_mcap, write_metadata, write_ros1
from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.storage import working_copy
from cairn_core.errors import InputError
from cairn_core.measurements import Frame

RECORDS = files.records_of(files.noisy_flight(60))
IMAGE = Topic("/camera/image_raw", "sensor_msgs/msg/Image")
# Each kind's extension, its writer, and how many bytes before a cut it may lose.
KINDS = {
    "mcap": ("mcap", write_mcap, 0),
    "mcap in zstd chunks": ("mcap", partial(write_mcap, codec="ZSTD"), 25_000),
    "mcap in lz4 chunks": ("mcap", partial(write_mcap, codec="LZ4"), 25_000),
    "mcap with no chunks": ("mcap", partial(write_mcap, use_chunking=False), 0),
    "mcap with no indexes": ("mcap", partial(write_mcap, indexed=False, repeat_schemas=False), 0),
    "mcap by message": ("mcap", lambda path, records: write_mcap(path, each_packed(records)), 0),
    "mcap by file": ("mcap", lambda path, records: pack_file(write_mcap(path, records)), 2**17),
    "db3": ("db3", write_db3, 4096),
    "db3 in small pages": ("db3", partial(write_db3, page_bytes=512), 4096),  # a deep tree, and long chains
    "db3 by message": ("db3", lambda path, records: write_db3(path, each_packed(records)), 4096),
    "db3 by file": ("db3", lambda path, records: pack_file(write_db3(path, records)), 2**17),
    "ros1": ("bag", write_ros1, 0),
    "ros1 in bz2": ("bag", partial(write_ros1, codec="BZ2"), 25_000),
    "ros1 in lz4": ("bag", partial(write_ros1, codec="LZ4"), 25_000),
}


def written(kind, folder, records=RECORDS, name="flight_0"):
    extension, writer, _ = KINDS[kind]
    return writer(folder / f"{name}.{extension}", records)


def split(kind, folder, parts=12, name="flight_{}"):
    size = -(-len(RECORDS) // parts)
    return [written(kind, folder, RECORDS[i * size : (i + 1) * size], name.format(i)) for i in range(parts)]


def read(path):
    """Its records and warnings, if reading leaves its folder as it was."""
    folder = path if path.is_dir() else path.parent

    def state():
        return {file: (file.stat().st_mtime_ns, file.stat().st_size) for file in (folder, *folder.rglob("*"))}

    before = state()
    with Bag(path) as bag:
        records = list(bag.messages(bag.counts))
    assert state() == before
    return records, bag.warnings


def opened(path):
    return open_recording(path, [], None, ReadingSettings())


@pytest.fixture(scope="module", params=KINDS)
def sample(request, tmp_path_factory):
    """A file to spoil, its bytes, and what a cut may lose."""
    path = written(request.param, tmp_path_factory.mktemp("sample"))
    return path, path.read_bytes(), KINDS[request.param][2]


def test_every_kind_of_file_gives_the_same_messages_under_any_name(sample, tmp_path):
    path, whole, _ = sample
    assert read(makers.write(tmp_path / "Süd 100% #2?" / f"a%20b?c#d {path.name}", whole)) == (RECORDS, [])


@settings(max_examples=20)
@given(share=st.floats(0, 1), zeros=st.booleans())
def test_any_cut_leaves_the_whole_messages_before_it(sample, share, zeros):
    path, whole, slack = sample
    cut = int(share * len(whole))
    path.write_bytes(whole[:cut].ljust(len(whole) * zeros, b"\0"))
    try:
        records, warnings = read(path)
    except InputError as error:
        assert "no whole message" in str(error)
        records, warnings = [], ["cut off"]
    unknowable = zeros and ".db3" in path.name and cut > len(whole) - 8192  # a whole one may end in zeros
    if records != RECORDS and not unknowable:
        assert set(records) < set(RECORDS) and "cut off" in warnings[0]
    # Frames are noise, so their last bytes can be found in any of these files but one of bzip2.
    frames = [record for record in RECORDS if record[0] == IMAGE]
    ends = [whole.find(cdr[-12:]) for _, _, cdr in frames]
    wanted = [frame for frame, end in zip(frames, ends, strict=True) if 0 < end < cut - slack - 100]
    assert set(wanted) <= set(records)


@settings(max_examples=20)
@given(share=st.floats(0, 1), junk=st.binary(min_size=1, max_size=64) | st.just(bytes(4096)))
def test_any_corruption_is_read_or_refused_but_never_crashes(sample, share, junk):
    path, whole, _ = sample
    start = int(share * len(whole))
    path.write_bytes(whole[:start] + junk + whole[start + len(junk) :])
    try:
        recording = opened(path)
        frames = sum(isinstance(measurement, Frame) for measurement in recording.measurements())
    except InputError:
        return
    assert frames == 60 or recording.warnings


def test_a_cut_is_told_with_what_was_kept(tmp_path):
    path = written("mcap", tmp_path)
    frame = [cdr for topic, _, cdr in RECORDS if topic == IMAGE][41]
    path.write_bytes(path.read_bytes().partition(frame[100:])[0])
    recording = opened(tmp_path)
    assert recording.frame_count == 41
    assert "flight_0.mcap was cut off" in recording.warnings[0]
    assert "2.0 s of recording; the rest is lost" in recording.warnings[0]


def test_a_spoilt_chunk_is_left_out_and_counted(tmp_path):
    path = written("mcap", tmp_path)
    frame = [cdr for topic, _, cdr in RECORDS if topic == IMAGE][30]
    path.write_bytes(path.read_bytes().replace(frame[100:110], bytes(10)))
    recording = opened(path)
    frames = [measurement for measurement in recording.measurements() if isinstance(measurement, Frame)]
    assert 53 <= len(frames) < 60 and frames[-1].stamp_ns == makers.frame_stamps(60)[-1]
    assert "messages are damaged, and were left out" in recording.warnings[0]


@pytest.mark.parametrize("junk", [b"\0", b"\6", b"\xff"])
@pytest.mark.parametrize("kind", ["mcap", "mcap in zstd chunks", "mcap in lz4 chunks", "ros1", "ros1 in bz2"])
def test_reading_goes_on_at_the_first_chunk_after_a_hole(tmp_path, kind, junk):
    whole = (path := written(kind, tmp_path)).read_bytes()
    start, size = len(whole) // 3, 2 * files.CHUNK_BYTES
    path.write_bytes(whole[:start] + junk * size + whole[start + size :])
    records, (warning,) = read(path)
    assert records[:30] == RECORDS[:30] and records[-50:] == RECORDS[-50:]
    assert len(set(records)) == len(records) < len(RECORDS) and "damaged" in warning


@pytest.mark.parametrize("kind", ["ros1", "ros1 in bz2", "ros1 in lz4"])
def test_a_ros_1_bag_that_was_never_closed(tmp_path, kind):
    topic, time_ns, cdr = RECORDS[-1]
    sent = [*RECORDS[:-1], (topic, time_ns, cdr[:-8] + bytes(8))]  # an unknown covariance is zeros
    records, warnings = read(files.make_active(written(kind, tmp_path, sent)))
    assert records == sent and "cut off" in warnings[0]


def test_ros_1_messages_in_mcap_and_the_older_tf(tmp_path):
    names = {topic: topic.msgtype.replace("/msg", "") for topic, _, _ in RECORDS}
    names = {topic: name.replace("tf2_msgs/TFMessage", "tf/tfMessage") for topic, name in names.items()}
    records = [(Topic(topic.name, names[topic]), *rest) for topic, *rest in files.as_ros1(RECORDS)]
    assert read(write_mcap(tmp_path / "converted.mcap", records, encoding="ros1")) == (RECORDS, [])


@pytest.mark.parametrize("kind", ["mcap", "mcap with no chunks", "db3", "ros1"])
def test_messages_come_by_time_unless_the_recorders_clock_was_set_back(tmp_path, kind):
    by_topic = sorted(RECORDS, key=lambda record: record[0])
    assert read(written(kind, tmp_path, by_topic, "converted")) == (RECORDS, [])
    for step_ns in (10**9, 3600 * 10**9):
        stepped = [(t, time_ns - step_ns * (i > 100), cdr) for i, (t, time_ns, cdr) in enumerate(RECORDS)]
        assert read(written(kind, tmp_path, stepped, f"stepped{step_ns}")) == (stepped, [])


@pytest.mark.parametrize("by_s", [3600, -3600])
def test_messages_come_as_written_if_one_topics_times_are_on_another_clock(tmp_path, by_s):
    stepped = [
        (topic, time_ns + by_s * 10**9 * (row > 100 and topic == IMAGE), cdr)
        for row, (topic, time_ns, cdr) in enumerate(RECORDS)
    ]
    assert read(written("mcap in lz4 chunks", tmp_path, stepped)) == (stepped, [])


def test_topics_of_unknown_types_are_no_obstacle(tmp_path):
    strange = [(Topic("/esc", "my_msgs/msg/Esc"), time_ns, b"\0\1\0\0?") for _, time_ns, _ in RECORDS]
    recording = opened(write_db3(tmp_path / "flight.db3", strange + RECORDS))
    assert sum(isinstance(each, Frame) for each in recording.measurements()) == 60 and not recording.warnings


@pytest.mark.parametrize("kind", ["mcap in zstd chunks", "mcap by file", "db3 by message", "db3 by file"])
def test_a_split_bag_with_and_without_its_metadata_and_its_parts(tmp_path, kind):
    parts = split(kind, tmp_path)
    names = sorted(part.name for part in parts)  # 10 before 2
    makers.write(tmp_path / f"._{parts[0].name}", "what macOS leaves on a card")
    for metadata in (
        {"names": names},
        {"names": names, "storage_identifier": "", "version": 99},
        {"names": [f"old/{name}" for name in names], "version": 2},
        {"names": [name.replace("flight", "before_renaming") for name in names]},
        {"names": names[:1]},
    ):
        assert read(write_metadata(tmp_path, messages=len(RECORDS), **metadata)) == (RECORDS, [])
    for text in ("", "\0" * 9, "[1]"):
        records, (warning,) = read(makers.write(tmp_path / "metadata.yaml", text).parent)
        assert records == RECORDS and "no metadata.yaml" in warning
    with pytest.raises(InputError, match=r"no calibration.*one of 12 parts"):
        opened(parts[3])
    parts[5].unlink()
    records, (warning,) = read(tmp_path)
    assert records == RECORDS[:80] + RECORDS[96:] and "lacks part 5." in warning
    write_metadata(tmp_path, names, len(RECORDS))
    parts[11].unlink()
    assert "lacks flight_5." in read(tmp_path)[1][0] and "flight_11." in read(tmp_path)[1][0]


@pytest.mark.parametrize(
    "name", ["flight_{}", "flight_2024-05-01-10-{0:02}-00_{0}", "2024-05-01-10-{0:02}-00_{0}"]
)
def test_a_split_ros_1_bag(tmp_path, name):
    parts = split("ros1", tmp_path, name=name)
    assert read(tmp_path) == (RECORDS, [])
    files.make_active(parts[-1])
    assert read(tmp_path)[0] == RECORDS


def test_listed_parts_of_other_names_go_by_their_numbers(tmp_path):
    names = [part.name for part in split("mcap", tmp_path, name="part{}")]
    assert read(write_metadata(tmp_path, names, len(RECORDS))) == (RECORDS, [])


def test_a_part_that_was_being_compressed_is_read_in_its_first_form(tmp_path):
    packed = written("db3 by file", tmp_path)
    packed.write_bytes(packed.read_bytes()[:1000])
    written("db3", tmp_path)
    assert read(tmp_path)[0] == RECORDS


def test_a_folder_that_holds_one_bag_or_several(tmp_path):
    write_metadata(tmp_path / "monday", [written("mcap", tmp_path / "monday").name], len(RECORDS))
    assert opened(tmp_path).frame_count == 60
    written("mcap", tmp_path / "tuesday")
    with pytest.raises(InputError, match=r"several bags. Name one: .*monday, .*tuesday"):
        opened(tmp_path)
    for name in ("flight_1", "flight_2"):
        written("ros1", tmp_path / "flights", name=name)
    with pytest.raises(InputError, match=r"several bags. Name one: .*flight_1.bag, .*flight_2.bag"):
        opened(tmp_path / "flights")
    assert read((tmp_path / "flights/flight_1.bag").rename(tmp_path / "flights/download"))[0] == RECORDS
    (tmp_path / "monday/flight_0.mcap").unlink()
    with pytest.raises(InputError, match=r"holds no .mcap, .db3 or .bag file"):
        opened(tmp_path / "monday")


def test_a_bag_that_holds_less_than_its_metadata_lists_is_warned_of(tmp_path):
    write_metadata(tmp_path, [(path := written("db3", tmp_path)).name], len(RECORDS))
    with closing(sqlite3.connect(path)) as db:  # which leaves zeros at its end, though nothing was cut off
        db.executescript("PRAGMA secure_delete = ON; DELETE FROM messages WHERE id > 100")
    assert read(tmp_path) == (
        RECORDS[:100],
        ["The bag's metadata.yaml lists 185 messages, but it holds 100."],
    )


@pytest.mark.parametrize("name", ["/camera/image_raw", "/imu/data_raw"])
def test_a_topic_with_no_messages_is_named(tmp_path, name):
    with closing(sqlite3.connect(path := written("db3", tmp_path))) as db, db:
        db.execute("DELETE FROM messages WHERE topic_id = (SELECT id FROM topics WHERE name = ?)", [name])
    for named in (ReadingSettings(), ReadingSettings("/camera/image_raw", "/imu/data_raw")):
        with pytest.raises(InputError, match=f"{name} was recorded, but holds no message"):
            open_recording(path, [], None, named)


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_sqlites_log_is_read_and_its_journal_is_not_rolled_back(tmp_path, mode):
    path = written("db3", tmp_path / "live")
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            "CREATE TEMP TABLE late AS SELECT * FROM messages WHERE id > 20;"
            f"DELETE FROM messages WHERE id > 20; VACUUM; PRAGMA journal_mode = {mode}; PRAGMA cache_size = 1"
        )
        db.execute("INSERT INTO messages SELECT * FROM late")
        if mode == "WAL":
            db.commit()
        shutil.copytree(path.parent, tmp_path / "cut")
    records, warnings = read(tmp_path / "cut")
    assert len(list((tmp_path / "cut").iterdir())) > 1 and "cut off" in warnings[0]
    assert set(RECORDS[: None if mode == "WAL" else 170]) <= set(records) <= set(RECORDS)


def test_unpacking_is_announced_leaves_nothing_and_stops_short_of_a_full_disk(tmp_path, monkeypatch, capsys):
    path, scratch = written("db3 by file", tmp_path / "bag"), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with Bag(path) as bag:
        assert not list(scratch.iterdir()) and list(bag.messages(bag.counts)) == RECORDS
    assert f"into {scratch}" in capsys.readouterr().err
    monkeypatch.setattr(working_copy, "_SPARE_BYTES", 2**60)
    with pytest.raises(InputError, match=r"no room to unpack.*TMPDIR"):
        Bag(path)
    assert not list(scratch.iterdir())


def zeros_packed(size, stated):
    """A zstd frame of blocks that each repeat one byte, so that making it takes no time."""
    header = b"\xc0\x38" + struct.pack("<Q", size) if stated else b"\0\x38"
    blocks = [(2**17 << 3 | 2 | last).to_bytes(3, "little") + b"\0" for last in (0, 1)]
    return zstandard.FRAME_HEADER + header + blocks[0] * (size // 2**17 - 1) + blocks[1]


def giant_chunk(path, stated):
    packed = zeros_packed(2**33, stated=False)
    chunk = struct.pack("<QQQII4sQ", 0, 0, stated, 0, 4, b"zstd", len(packed)) + packed
    return makers.write(path, b"\x89MCAP0\r\n" + struct.pack("<BQ", 6, len(chunk)) + chunk + b"\x0f")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: giant_chunk(path, 2**33), "limit of 256 MiB"),
        (lambda path: giant_chunk(path, 1000), "no whole message"),
        (lambda path: write_mcap(path, [(IMAGE, 1, zeros_packed(2**33, stated=True))]), "limit of 256 MiB"),
    ],
)
def test_what_unpacks_to_a_giant_is_refused_before_it_takes_memory(tmp_path, make, cause):
    path = make(tmp_path / "giant.mcap")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            opened(path)
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


def test_a_file_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(working_copy, "MOST_MESSAGE_BYTES", 0)
    with pytest.raises(InputError, match="1000 times its size"):
        Bag(makers.write(tmp_path / "giant.mcap.zstd", zeros_packed(2**27, stated=False)))


@pytest.mark.parametrize(
    ("topic", "step_ns", "cause"),
    [
        ("/imu/data_raw", 10_000, "IMU runs at 100,000 Hz, and the limit is 20,000"),
        ("/camera/image_raw", 200_000, "camera runs at 5,000 Hz, and the limit is 1,000"),
        ("/imu/data_raw", 50_000, None),
        ("/camera/image_raw", 1_000_000, None),
    ],
)
def test_rates_past_the_limit_are_refused_on_opening(tmp_path, topic, step_ns, cause):
    records = files.records_of(makers.rig_topics())
    kind, time_ns, cdr = next(record for record in records if record[0].name == topic)
    stamps = [struct.pack("<iI", *divmod(makers.START_NS + i * step_ns, 10**9)) for i in range(4100)]
    flood = [(kind, time_ns + i * step_ns, cdr[:4] + stamp + cdr[12:]) for i, stamp in enumerate(stamps)]
    path = write_mcap(tmp_path / "flood.mcap", [r for r in records if r[0] != kind] + flood)
    if cause:
        with pytest.raises(InputError, match=cause):
            opened(path)
    else:
        assert opened(path).frame_count
