"""The page and `coverage`, in a live graph."""

import json
import re
import socket
from dataclasses import replace

import numpy as np
import pytest
from ros_graph import Graph, PlayedRig
from cairn_msgs.msg import KeyframePoses
from playwright.sync_api import expect
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import String
from std_srvs.srv import Trigger

from cairn_core.coverage.picture import COLOURS
from cairn_core.coverage.wall import State
from cairn_core.ros import qos
from cairn_core.ros.convert import poses_to_msg
from cairn_core.scan import Scan
from cairn_tracking.rejoining import note_launch
from common.browser import PHONE, chromium, colours, until, visit
from page_scans import write_scan

RIG = ("out:=out", "model:=none", "image:=/camera/image_raw", "imu:=/imu/data_raw")
LOOKED_AT = ("coverage/walls", "cloud/sketch", "view/compressed")


def test_the_page_follows_a_flight_and_its_buttons_reach_the_nodes(tmp_path, flight):
    with Graph(tmp_path) as graph, socket.create_server(("127.0.0.1", 0)) as taken, chromium() as browser:
        launch = graph.launch("drone", *RIG, f"page_port:={taken.getsockname()[1]}")
        rig = PlayedRig(graph, flight / "bag")
        rig.connect()
        rig.play(frames=110)
        graph.until(lambda: "The page is at" in launch.said() and graph.figure("fusion", "samples") > 0)
        assert not any(graph.node.count_subscribers(f"/cairn/{topic}") for topic in LOOKED_AT)

        pictures = graph.listen(Image, "/cairn/coverage", qos.LATEST)
        graph.until(lambda: pictures)
        rgb = np.reshape(pictures[0].data, (pictures[0].height, pictures[0].width, 3))
        assert pictures[0].encoding == "rgb8"
        assert (rgb[..., 1].astype(int) - rgb[..., 0] > 60).mean() > 0.2  # good
        assert (rgb == COLOURS[State.BEYOND]).all(2).any()

        with visit(browser, re.search(r"The page is at (\S+)", launch.said())[1], PHONE, kbit_s=500) as page:
            expect(page.locator("#open")).to_contain_text("right")
            until(page, lambda: rig.play(frames=3) or "drone" in page.request.get(f"{page.url}state").json())
            for tab in ("Camera", "3D"):
                page.tap(f"text={tab}")
                until(page, lambda: "yet" not in page.text_content("#note") and colours(page).std() > 30)

            page.tap("#save")
            expect(page.locator("#said")).to_contain_text("Saved")
            assert (tmp_path / "out/saved.ply").stat().st_size > 100_000
            page.tap("text=Pause")
            expect(page.locator("#headline")).to_have_text("Paused")
            page.tap("text=Resume")
            expect(page.locator("#said")).to_have_text("Resumed.")
            page.tap("#new")
            page.tap("#yes")
            expect(page.locator("#said")).to_contain_text("scan-2")
        graph.until(lambda: not any(graph.node.count_subscribers(f"/cairn/{topic}") for topic in LOOKED_AT))


def test_the_main_maps_gap_is_shown_though_the_flight_ended_apart_until_a_new_scan(tmp_path):
    with Scan(write_scan(tmp_path / "out", finished=False)) as scan:
        poses = scan.poses("landed")
        scan.set_note("scan", poses.scan)
    poses = replace(poses, segments=(np.arange(len(poses)) > 21).astype(np.int32), closed=True)
    with Graph(tmp_path) as graph:
        graph.start_node("fusion", "-p", "out:=out")
        tables = graph.node.create_publisher(KeyframePoses, "/cairn/keyframe_poses", qos.LATEST)
        tables.publish(poses_to_msg(poses))
        news = graph.listen(String, "/cairn/coverage/walls", qos.LATEST)
        clouds = graph.listen(PointCloud2, "/cairn/cloud", qos.LATEST)
        graph.until(lambda: news)
        assert graph.call(Trigger, "save").success
        with Scan(tmp_path / "out") as scan:
            note_launch(scan, "", "left")  # as `new_scan` does
        assert "no map to save" in graph.call(Trigger, "save").message
        graph.until(lambda: clouds and not clouds[-1].width and not json.loads(news[-1].data)["walls"])
    told = json.loads(news[0].data)
    assert told["walls"]["1"]["gaps"][0]["box"][2:] == pytest.approx([14, 2], abs=0.4)
    assert not told["placed"]


def test_a_page_that_cannot_listen_says_so_and_ends_nothing(tmp_path):
    with Graph(tmp_path) as graph:
        launch = graph.launch("page", "page_port:=eighty")
        graph.until(lambda: "Give a number" in graph.reports["page"].get("message", ""))
        launch.terminate()
        assert graph.exit_code(launch) == 0
