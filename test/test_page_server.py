"""The page's server, over HTTP: who gets in, and what `cairn view` picks and stores."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import cv2
import numpy as np
import pytest

from cairn_bringup.page.access import TOKEN_VARIABLE, choose_token
from cairn_bringup.page.finished import Finished
from cairn_bringup.page.flight import Flight
from cairn_bringup.page.listening import open_door, qr_code
from cairn_bringup.page.measures import Measures
from cairn_bringup.page.server import Server
from cairn_bringup.page.status import Report, in_words
from cairn_core.errors import InputError
from cairn_core.geometry import transform_points
from cairn_core.scan import Scan
from cairn_core.sketch import HEADER, POINT, pack_sketch
from cairn_core.tapes import doubt, read_tapes, typed_length_m
from cairn_export.projection.point_table import read_rows
from page_scans import RECESS_M, facade, write_scan

CAIRN = Path(sys.executable).with_name("cairn")
TOKEN = "a-token-of-my-own"


@contextmanager
def serving(source):
    """Yields a function from a request to its status and body."""
    door = open_door("127.0.0.1", 0)

    def request(path, body=None, **headers):
        with closing(HTTPConnection("127.0.0.1", door.port)) as connection:
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, path, text, {"Content-Type": "application/json"} | headers)
            response = connection.getresponse()
            is_json = "json" in response.getheader("Content-Type", "")
            return response.status, json.load(response) if is_json else response.read()

    with closing(Server(door, source.routes())):
        yield request


def on_wall(request, x_m, z_m):
    wall_from_map = np.array(request("/walls/1")[1]["wall_from_map"])
    return transform_points(wall_from_map, np.array([x_m, 0, z_m]))[:2]


def pick(request, x_m, z_m, name=""):
    return request("/point", {"wall": "1", "at_m": on_wall(request, x_m, z_m).tolist(), "name": name})


def test_other_sites_can_neither_read_nor_press():
    flight = Flight()
    with serving(flight) as request:
        status, state = request("/state", Host="localhost:9000")  # as through a tunnel
        press = {"clock_s": state["clock_s"]}
        assert status == request("/", Sec_Fetch_Site="cross-site")[0] == 200
        refused = [
            request("/state", Host="localhost.example.org"),
            request("/state", Sec_Fetch_Site="cross-site"),
            request("/new_scan", press, Origin="http://example.org"),
            request("/new_scan", press, Origin="http://127.0.0.1:1"),
            request("/new_scan", press, Origin="null"),
            request("/new_scan", press, Content_Type="text/plain"),
        ]
        assert {status for status, _ in refused} == {403}
        assert request("/new_scan")[0] == 405
        assert b"held up" in request("/new_scan", {"clock_s": state["clock_s"] - 60})[1]
    assert flight.presses.empty()


def test_only_the_scan_that_is_being_flown_is_shown():
    flight, shown = Flight(), []
    with serving(flight) as request:
        # A new scan is begun before fusion has loaded the old one, which it then sends.
        for flown, fused in (("", 7), ("8", 7), ("8", 8)):
            flight.hear("tracking", "", {"scan": flown})
            flight.show_walls(json.dumps({"walls": {1: {"gaps": []}}, "scan": fused}))
            shown.append(len(request("/state")[1]["walls"]))
    assert shown == [0, 0, 1]


def test_with_a_token_nothing_is_served_without_it(monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with serving(Flight()) as request:
        for path in ("/", "/state", "/main.js", f"/{TOKEN}x/state", f"/{TOKEN[:-1]}/", "/%C3%A9/", "/%FF"):
            assert request(path)[0] == 403
        assert request(f"/{TOKEN}/state", Host="drone.local")[0] == 200
        assert request(f"/{TOKEN}")[0] == 302
    monkeypatch.setenv(TOKEN_VARIABLE, "1234")
    with pytest.raises(InputError, match="12 to 128"):
        open_door("127.0.0.1", 0)


def test_the_users_token_is_made_once_and_kept_private(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    file = tmp_path / "cairn/page-token"
    assert (choose_token(needed=False), file.exists()) == ("", False)
    assert choose_token(needed=True) == choose_token(needed=True) == file.read_text().strip()
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    file.chmod(0o644)
    assert (choose_token(needed=True), file.stat().st_mode & 0o777) == (TOKEN, 0o600)


def test_beyond_loopback_there_is_always_a_token(tmp_path):
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode:
        pytest.skip("no network namespace to listen in")
    script = "from cairn_bringup.page.listening import *; print(open_door('0.0.0.0', 0).token)"
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    said = subprocess.check_output(
        ["unshare", "-rn", sys.executable, "-c", script], env=environment, text=True
    )
    assert said == (tmp_path / "cairn/page-token").read_text()


def test_the_printed_code_reads_as_the_address():
    address = f"http://10.42.0.1:8642/{'0f' * 16}/"
    halves = np.array(
        [[" \u2580\u2584\u2588".index(c) for c in line] for line in qr_code(address).split("\n")]
    )
    light = np.stack([halves & 1, halves >> 1], 1).reshape(-1, halves.shape[1])
    picture = np.kron(255 * light, np.ones((6, 6))).astype(np.uint8)
    assert cv2.QRCodeDetector().detectAndDecode(picture)[0] == address


def test_a_taken_port_gives_way():
    with (
        (first := open_door("127.0.0.1", 0)).listener,
        (second := open_door("localhost", first.port)).listener,
    ):
        assert (second.port != first.port, second.token) == (True, "")


def test_the_status_names_silent_nodes_and_is_green_only_if_all_is_well():
    reports = {
        name: Report(10.0, "", {"state": "tracking"}) for name in ("tracking", "depth", "fusion", "render")
    }
    assert in_words(reports, 11) == {"level": "good", "headline": "Tracking", "notices": []}
    full = {name: reports[name]._replace(trouble="The card is full.") for name in ("depth", "fusion")}
    assert in_words(reports | full, 11) == {
        "level": "warn",
        "headline": "Tracking",
        "notices": ["The card is full."],
    }
    silent = in_words(reports | {"fusion": Report(2.0, "Old news.", {})}, 11)
    assert silent["level"] == "bad"
    assert silent["notices"] == ["The fusion node has been silent for 9 s. The map is not growing."]
    assert in_words(reports, 20)["headline"] == "Tracking is silent"


def test_any_first_part_of_a_sketch_shows_the_whole_map():
    packed = pack_sketch(facade(20, 10), np.array([0, 0, 1]), 5000)
    header, points = np.frombuffer(packed, HEADER, 1)[0], np.frombuffer(packed, POINT, offset=HEADER.itemsize)
    places_m = header["low_m"] + header["step_m"] * points["place"][:500]
    assert len(points) == 5000
    assert [*places_m.min(0), *places_m.max(0)] == pytest.approx([0, 0, 0, 20, 0, 10], abs=0.3)


@pytest.mark.parametrize(
    "typed",
    [
        "12.4",
        " 12,40 ",
        "12,4m",
        "12.4\u00a0Metres",
        "1240 cm",
        "12400mm",
        "40.68 ft",
        "40' 8.2\"",
        "40\u2019 8,2\u201d",
    ],
)
def test_a_length_is_read_as_people_type_it(typed):
    assert typed_length_m(typed) == pytest.approx(12.4, abs=0.001)


@pytest.mark.parametrize("typed", ["", "0", "-3", "nan", "1e3", "1.240,5", "12 40", "12 yards", "9" * 400])
def test_what_is_no_length_is_refused(typed):
    with pytest.raises(InputError, match="Type metres"):
        typed_length_m(typed)


def test_implausible_tapes_are_doubted():
    assert doubt(12.4, 12.3, sets_scale=True) == doubt(1.2, 1.21, sets_scale=False) == ""
    for taped_m, words in ((1240, "centimetres"), (40.5, "feet"), (15, "both points")):
        assert words in doubt(taped_m, 12.3, sets_scale=True)
    assert "longer" in doubt(1.2, 1.21, sets_scale=True)


def test_a_windows_corner_is_picked_where_the_photo_shows_it_and_on_the_front(tmp_path):
    with serving(Finished(write_scan(tmp_path))) as request:
        left_m, top_m = on_wall(request, 1.8, 4.2)
        jpeg = request(f"/walls/1/close-up?box={left_m},{top_m},0.4,0.4&width=400")[1]
        dark = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) < 120
        assert (dark[300].argmax(), dark[:, 300].argmax()) == pytest.approx((200, 200), abs=8)  # millimetres
        pick(request, 2.0, 4.0)
        corner, pane = (point["map_m"] for point in pick(request, 5, 3)[1]["points"])
        assert [*corner, *pane] == pytest.approx([2, 0, 4, 5, RECESS_M, 3], abs=0.01)
        assert pick(request, 7, 7) == (422, b"Nothing was measured there. Pick a point on masonry.")
        for body in ([], {"wall": "1"}, {"wall": "", "at_m": [0, "nan", 0], "name": ""}):
            assert request("/point", body)[0] == 400
        assert request("/walls/1/close-up?box=0,0,1,900&width=400")[0] == 400


def test_points_and_tapes_are_kept_in_the_scan(tmp_path):
    with serving(Finished(write_scan(tmp_path))) as request:
        for x_m, z_m in ((1, 1), (9, 1), (11, 11)):
            pick(request, x_m, z_m)
        pick(request, 11, 1, name="2")
        assert request("/tape", {"names": ["1", "1"], "length": "10", "sure": True})[0] == 422
        asked = request("/tape", {"names": ["1", "2"], "length": "1010", "sure": False})[1]
        assert ("1010cm" in asked["question"], asked["tapes"]) == (True, [])
        request("/tape", {"names": ["1", "2"], "length": "10,1", "sure": False})
        request("/tape", {"names": ["2", "3"], "length": "10.05", "sure": False})
        request("/point/remove", {"name": "1"})
    with serving(Finished(tmp_path)) as request:
        listing = request("/measures")[1]
        assert listing["scale"] == pytest.approx(1.01, abs=1e-4)
        assert [tape["miss_m"] for tape in listing["tapes"]] == pytest.approx([0, 0.05], abs=0.001)
        table = tmp_path / "points.csv"
        table.write_bytes(request("/points.csv")[1].replace(b",,", b",640,360"))  # as filled in on site
        rows = read_rows(table)[0]
        assert [(row.name, row.frame) for row in rows] == [("2", "map"), ("3", "map")]
        assert [*rows[0].place, *rows[1].place] == pytest.approx([11, 0, 1, 11, 0, 11], abs=0.01)
        for _ in range(2):  # the second is a stale page's
            request("/tape/remove", {"index": 0, "taped_m": 10.1})
    with Scan(tmp_path) as scan:
        assert [tape.taped_m for tape in read_tapes(scan)] == [10.05]


def test_marks_on_a_part_that_a_longer_flight_never_joined_are_kept_but_not_used(tmp_path):
    with Scan(write_scan(tmp_path)) as scan:
        poses = scan.poses("final")
    first = Measures(tmp_path, poses)
    second_poses = replace(poses, segments=(np.arange(len(poses)) > 10).astype(np.int32))
    for x_m in (1, 9):
        first.put_point(np.array([x_m, 0, 1]))
    first.add_tape(["1", "2"], "8.2", sure=True)
    second = Measures(tmp_path, second_poses)
    assert second.listing() == {"writable": True, "scale": 1.0, "points": [], "tapes": []}
    assert len(second.csv().splitlines()) == 1
    second.remove_tape(0, 8.2)
    assert len(first.listing()["tapes"]) == 1


def test_two_views_of_one_scan_keep_each_others_points(tmp_path):
    with Scan(write_scan(tmp_path)) as scan:
        poses = scan.poses("final")

    def put(x_m):
        view = Measures(tmp_path, poses)
        for z_m in range(8):
            view.put_point(np.array([x_m, 0, z_m]))

    early = Measures(tmp_path, poses)
    with ThreadPoolExecutor() as pool:
        list(pool.map(put, (1, 9)))
    early.remove_point("16")
    early.add_tape(["1", "15"], "8", sure=True)
    points = Measures(tmp_path, poses).listing()["points"]
    assert len({tuple(np.round(point["map_m"])) for point in points}) == 15


def test_a_read_only_scan_is_shown_and_left_alone(tmp_path, monkeypatch):
    before = (write_scan(tmp_path) / "scan.db").read_bytes()
    monkeypatch.setattr(os, "access", lambda _, mode: not mode & os.W_OK)  # root may write to anything
    with serving(Finished(tmp_path)) as request:
        pick(request, 1, 1)
        assert len(pick(request, 11, 1)[1]["points"]) == 2
        assert b"read-only" in request("/tape", {"names": ["1", "2"], "length": "10", "sure": True})[1]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_cairn_view_serves_until_it_is_stopped(tmp_path):
    command = [CAIRN, "view", tmp_path, "--port", "0"]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (refused.returncode, "no scan.db" in refused.stderr) == (2, True)
    write_scan(tmp_path)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            place = process.stdout.readline().removeprefix("The page is at http://").strip("/\n")
            with closing(HTTPConnection(place)) as connection:
                connection.request("GET", "/state")
                assert len(json.load(connection.getresponse())["walls"]) == 1
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
