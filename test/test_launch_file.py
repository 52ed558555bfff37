from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

import recording_makers as makers
from cairn_bringup import SHARE, dds
from cairn_bringup.launch_file import read_launch
from cairn_core.errors import InputError

CLOSED = "SYSTEM_DEFAULT", "fastdds_loopback.xml"


def reach(program):
    return program.environment[dds.RANGE], Path(program.environment[dds.PROFILE]).name


def test_replay_adds_one_node_to_the_drones():
    drone = [program.name for program in read_launch("drone", [])]
    assert drone == ["tracking_node", "depth_node", "fusion_node", "render_node", "page_node"]
    replay = read_launch("replay.launch.yaml", ["bag:=b", "image:=/left", "out:=a $(var bag):=007"])
    assert [program.name for program in replay] == [*drone, "replay_node"]
    assert {p.parameters["out"] for p in replay if p.name != "page_node"} == {"a $(var bag):=007"}
    assert replay[-1].parameters["image"] == "/left"
    assert "image:=image" in replay[0].command
    assert all(program.environment["OPENBLAS_NUM_THREADS"] == "1" for program in replay)
    assert [program.name for program in replay if not program.respawn] == ["replay_node"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("boat", [], "drone, .*replay, rgbd"),
        ("replay", [], "bag:= is missing"),
        ("replay", ["bag:=b", "recorded_imu:=x"], "no argument recorded_imu"),
        ("replay", ["bag:=b", "gnss:=/fix"], "no argument gnss"),
        ("laptop", ["drone:=localhost", "split:=true"], "no argument split"),
        ("drone", ["rate:=2"], "no argument rate"),
        ("drone", ["discovery:=wifi"], "cannot be 'wifi'.*SUBNET"),
        ("record", ["dds_profile:=mine.xml"], "no file mine.xml"),
        ("drone", ["out=here"], "name:=value"),
        ("drone", ["out:="], "name:=value"),
        ("drone", ["image:=/my camera"], "no topic name"),
        ("drone", ["rviz:=maybe"], "rviz:= cannot be 'maybe'"),
        ("drone", ["rviz:=true"], "rviz2 is not installed"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        read_launch(name, arguments)


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        *((name, [], CLOSED) for name in ("drone", "page", "record", "rgbd")),
        ("drone", ["discovery:=subnet"], ("SUBNET", "fastdds.xml")),
        ("drone", ["discovery:=localhost"], CLOSED),
        ("drone", [f"dds_profile:={(SHARE / 'config/fastdds.xml').resolve()}"], CLOSED),
        ("drone", [f"dds_profile:={SHARE}/config/fastdds_link.xml"], ("LOCALHOST", "fastdds_link.xml")),
        ("drone", ["discovery:=SUBNET", "split:=true"], CLOSED),
        ("laptop", ["discovery:=SUBNET", "drone:=localhost"], CLOSED),
    ],
)
def test_nodes_reach_the_network_only_when_asked(name, arguments, expected, monkeypatch):
    monkeypatch.setenv(dds.RANGE, "SUBNET")  # as sourcing ROS does
    assert {reach(program) for program in read_launch(name, arguments)} == {expected}


def test_closing_a_graph_to_the_network_leaves_its_shared_memory_as_it_is():
    def shared_memory(name):
        transport = ElementTree.parse(SHARE / "config" / name).find(".//{*}transport_descriptor")
        return {field.tag.partition("}")[2]: field.text for field in transport}

    assert shared_memory("fastdds_loopback.xml") == shared_memory("fastdds.xml")
    assert shared_memory("fastdds.xml")["type"] == "SHM"


def test_rgbd_is_the_drones_graph_with_depth_required():
    rgbd = read_launch("rgbd", ["depth_image:=/depth", "out:=here"])
    assert [program.name for program in rgbd] == [program.name for program in read_launch("drone", [])]
    assert "depth_image:=/depth" in rgbd[0].command
    assert (rgbd[0].parameters["depth_camera"], rgbd[0].parameters["out"]) == ("required", "here")


def test_rviz_gets_the_shipped_file_and_the_replays_clock(monkeypatch, tmp_path):
    (tmp_path / "rviz2").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    rviz = read_launch("replay", ["bag:=b", "rviz:=True", "map_frame:=site"])[0]
    assert rviz.command[2].endswith("config/cairn.rviz")
    assert (rviz.command[1], rviz.command[3:5]) == ("-d", ["-f", "site"])
    assert rviz.parameters == {"use_sim_time": True}
    assert not rviz.essential


def install(prefix, package, name):
    makers.write(prefix / "share/ament_index/resource_index/packages" / package, "")
    makers.write(prefix / "lib" / package / name, "").chmod(0o755)


def test_the_reference_rigs_drivers_are_found_in_the_ament_index_or_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"{tmp_path}/mine:{tmp_path}/ros")
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "SUBNET")
    with pytest.raises(InputError, match=r"camera_node is not installed.*Raspberry Pi's libcamera"):
        read_launch("pi5", [])
    for prefix in ("mine", "ros"):
        install(tmp_path / prefix, "camera_ros", "camera_node")
    with pytest.raises(InputError, match=r"mavros_node is not installed.*ros-jazzy-mavros"):
        read_launch("pi5", [])
    install(tmp_path / "ros", "mavros", "mavros_node")
    programs = {program.name: program for program in read_launch("pi5", ["out:=o", "config:=tuned.yaml"])}
    assert programs["camera_node"].command[0] == f"{tmp_path}/mine/lib/camera_ros/camera_node"
    assert {program.name for program in read_launch("drone", [])} < programs.keys()
    tracking, recorder = programs["tracking_node"], programs["recorder_node"]
    assert (
        tracking.parameters["config"] == recorder.parameters["config"] == "pi5,mavros,camera_ros,tuned.yaml"
    )
    assert (recorder.parameters["bag"], recorder.essential) == ("o/bag", False)
    assert reach(programs["mavros_node"]) == CLOSED
    assert read_launch("record", [])[0].essential


@pytest.mark.parametrize("file", sorted(SHARE.glob("launch/*.yaml")), ids=lambda file: file.name)
def test_the_values_that_ros2_launch_takes_only_as_text_are_text(file):
    for entry in yaml.safe_load(file.read_text())["launch"]:
        (fields,) = entry.values()
        for key in fields.keys() & {"if", "unless", "respawn", "default", "value"}:
            assert isinstance(fields[key], str), entry
