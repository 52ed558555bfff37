"""The page in Chromium, against real servers. Here the test speaks for the nodes; test_ros_page has them."""

import json
import re
import threading
from contextlib import ExitStack, closing, contextmanager

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from cairn_bringup.page.access import TOKEN_VARIABLE
from cairn_bringup.page.finished import Finished
from cairn_bringup.page.flight import Flight
from cairn_bringup.page.listening import open_door
from cairn_bringup.page.server import Server
from cairn_core.coverage.picture import COLOURS
from cairn_core.coverage.sheet import sheet
from cairn_core.coverage.wall import State, cover_walls
from cairn_core.scan import Scan
from cairn_core.sketch import pack_sketch
from cairn_core.tapes import read_tapes
from common.browser import DESKTOP, PHONE, chromium, colours, until, visit
from page_scans import STRIP, VIEW, facade, rows, write_scan
from stored_scans import cairn, copy_of

HOSTILE = "<img src=x onerror=document.title='hacked'> & <b>bold"
MAGENTA = (255, 0, 255)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def show_wall(flight, wall):
    walls = {1: wall, 2: {"gaps": [{}, {}]}}
    flight.show_walls(json.dumps({"walls": walls, "faced": 1, "scan": 7, "parts": 1, "placed": True}))


@contextmanager
def flying(door, trouble=""):
    """Yields the flight, and the figures that each node goes on reporting."""
    flight, ended = Flight(), threading.Event()
    nodes = {"tracking": {"state": "tracking", "scan": "7"}, "depth": {}, "fusion": {}, "render": {}}
    surfels, cameras = facade(14, 14, [STRIP]), rows(14, 3, 11)
    surfels["rgb"] = MAGENTA
    show_wall(flight, sheet(cover_walls(surfels, cameras, VIEW)[0], cameras))
    flight.show_sketch(pack_sketch(surfels, np.array([0, 0, 1]), 8000))

    def report():
        while not ended.wait(0.1):
            flight.move([3.0, -6.0, 11.0])
            for node, figures in nodes.copy().items():
                flight.hear(node, trouble, figures)

    threading.Thread(target=report).start()
    try:
        with closing(Server(door, flight.routes())):
            yield flight, nodes
    finally:
        ended.set()


def share_of(page, colour, within=12):
    return (np.abs(colours(page).astype(int) - colour).max(2) < within).mean()


def pinch(page, x, y):
    session = page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 20), ("touchMove", 40), ("touchMove", 80), ("touchEnd", 0)):
        fingers = [{"x": x + side * apart, "y": y, "id": side + 1} for side in (-1, 1) if apart]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})


def test_a_phone_on_a_slow_link_sees_everything_and_outlasts_a_restart(browser, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "a-token-of-my-own")
    door = open_door("127.0.0.1", 0)
    port = door.port
    with ExitStack() as visiting:
        with flying(door) as (flight, _):
            page = visiting.enter_context(visit(browser, door.addresses()[0], PHONE, kbit_s=500))
            expect(page.locator("#headline")).to_have_text("Tracking")
            expect(page.locator("#gaps")).to_have_text(
                re.compile(r"A1[34]\.\d . [12]\.\d m unseen.*4 m right, 4 m down")
            )
            until(page, lambda: share_of(page, COLOURS[State.UNSEEN]) > 0.02)
            expect(page.locator("#walls button")).to_have_text(["Follow", "Wall 1: 1 gap", "Wall 2: 2 gaps"])
            pinch(page, 195, 354)
            until(page, lambda: share_of(page, COLOURS[State.UNSEEN]) > 0.2)
            page.tap("text=Show all")
            assert not (flight.wants("view") or flight.wants("sketch"))

            flight.show_view(
                cv2.imencode(".jpg", np.full((480, 640, 3), (0, 255, 0), np.uint8))[1].tobytes(), 1
            )
            page.tap("text=Camera")
            until(page, lambda: share_of(page, (0, 255, 0)) > 0.5)
            page.tap("text=3D")
            until(page, lambda: share_of(page, MAGENTA) > 0.15)
            page.mouse.move(100, 300)
            page.mouse.down()
            page.mouse.move(267, 300)  # until the wall is edge-on
            page.mouse.up()
            until(page, lambda: share_of(page, MAGENTA) < 0.05)
            page.tap("#tabs >> text=Wall")

        expect(page.locator("#headline")).to_contain_text("No link")
        expect(page.locator("#note")).to_contain_text("s old")
        expect(page.locator("#save")).to_be_disabled()
        assert share_of(page, COLOURS[State.UNSEEN]) == 0

        with flying(open_door("127.0.0.1", port), HOSTILE) as (flight, nodes):
            expect(page.locator("#notices")).to_have_text(HOSTILE)
            page.route("**/walls/1", lambda route: route.abort())
            show_wall(flight, {"gaps": []})
            del nodes["render"]
            expect(page.locator("#note")).to_contain_text("This wall is")
            for button in ("#no", "#yes"):
                page.tap("#new")
                page.tap(button)
            until(page, lambda: not flight.presses.empty())
            action, answer = flight.presses.get()
            answer.set_result((True, HOSTILE))
            nodes["tracking"] = {"state": "starting", "scan": ""}
            expect(page.locator("#said")).to_have_text(HOSTILE)
            assert (action, flight.presses.empty(), page.title()) == ("new_scan", True, "Cairn")
            expect(page.locator("#note")).to_contain_text("No wall yet")  # the old scan's is not shown
            expect(page.locator("#notices")).to_contain_text("The render node has been silent")


def test_a_scans_text_stays_text_in_the_exports_report(browser, tmp_path):
    with Scan(copy_of("finished", tmp_path / HOSTILE)) as scan:
        scan.set_note("final", scan.note("final") | {"report": {"warnings": [HOSTILE]}})
    cairn("export", scan.folder, "--out", tmp_path / "show")
    with visit(browser, (tmp_path / "show/report.html").as_uri(), DESKTOP) as page:
        expect(page.locator("h1")).to_have_text(HOSTILE)
        expect(page.locator("li").first).to_have_text(HOSTILE)
        assert not page.locator("b, img[onerror]").count()


def test_a_distance_is_picked_taped_and_removed(browser, tmp_path):
    folder, door = write_scan(tmp_path / HOSTILE), open_door("127.0.0.1", 0)
    with (
        closing(Server(door, Finished(folder).routes())),
        visit(browser, door.addresses()[0], DESKTOP) as page,
    ):
        expect(page.locator("#headline")).to_have_text(HOSTILE)
        expect(page.locator("#gaps")).to_contain_text(re.compile(r"(5\.9|6\.\d).(7\.9|8\.\d) m up"))
        page.click("text=Measure")
        until(page, lambda: share_of(page, (120, 120, 120), 35) > 0.1)
        stage = page.locator("#stage").bounding_box()
        middle = np.array([stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2])
        for side in (-1, 1):
            # Roughly at an upper corner of the window. The view closes in, and the mark is dragged onto it.
            page.mouse.click(*(middle + np.array([5.1 * side, 2.9]) * stage["height"] / 15.9))
            until(page, lambda: share_of(page, (220, 220, 220)) > 0.4 and share_of(page, (20, 20, 20)) > 0.05)
            dark = colours(page)[:, ::-side].max(2) < 120
            corner = int(dark[-80].argmax()), int(dark[:, -150].argmax())
            page.mouse.move(*middle)
            page.mouse.down()
            page.mouse.move(middle[0] - side * (corner[0] - stage["width"] / 2), stage["y"] + corner[1])
            with page.expect_response("**/point"):
                page.mouse.up()
            page.click("#fit")
            until(page, lambda: share_of(page, (220, 220, 220)) < 0.1 and share_of(page, (40, 40, 40)) > 0.3)
            until(page, lambda: np.array_equal(colours(page), colours(page)))

        page.fill("#length", "1005")
        page.click("text=Add")
        expect(page.locator("#question")).to_contain_text("centimetres")
        page.click("#no")
        page.fill("#length", "10,05")
        page.click("text=Add")
        expect(page.locator("#tapes")).to_contain_text("10.050 m")
        with Scan(folder) as scan:
            (tape,) = read_tapes(scan)
            assert tape.ends_map_m(scan.poses("final")) == pytest.approx(
                np.array([[2, 0, 4], [12, 0, 4]]), abs=0.015
            )
        page.click("[title='Remove tape 1']")
        expect(page.locator("#tapes li")).to_have_count(0)

        page.click("text=3D")
        until(page, lambda: share_of(page, (120, 120, 120), 35) > 0.1)
        page.mouse.click(*(middle - [0, 100]))
        expect(page.locator("#points li")).to_have_count(3)
        with page.expect_download() as download:
            page.click("text=Download points.csv")
        _, x_m, y_m, z_m = map(float, download.value.path().read_text().splitlines()[3].split(",")[:4])
        assert (x_m, y_m, z_m > 8) == (pytest.approx(7, abs=0.3), pytest.approx(0, abs=0.03), True)
