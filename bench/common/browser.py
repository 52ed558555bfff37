"""A real Chromium, as a phone or as a desktop."""

import shutil
import time
from contextlib import contextmanager

import cv2
import numpy as np
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000  # met only by a failure
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}
DESKTOP = {"viewport": {"width": 1280, "height": 760}}
_FLAGS = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[*_FLAGS, "--enable-unsafe-swiftshader"]
        )
        yield browser
        browser.close()


@contextmanager
def visit(browser, address, device, kbit_s=None):
    """Fails if a script does, or if the page asks for anything from elsewhere."""
    with browser.new_context(**device, reduced_motion="reduce") as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda request: request.url.startswith((address, "data:")) or faults.append(request)
        )
        if kbit_s:
            _throttle(page, kbit_s)
        page.goto(address, wait_until="commit")
        yield page
        assert not faults


def colours(page):
    """The stage as it is on the screen, in RGB."""
    png = page.screenshot(clip=page.locator("#stage").bounding_box())
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def until(page, condition):
    deadline_s = time.monotonic() + PATIENCE_MS / 1000
    while not condition():
        assert time.monotonic() < deadline_s, page.inner_text("body")
        page.wait_for_timeout(150)


def _throttle(page, kbit_s):
    rates = dict.fromkeys(("downloadThroughput", "uploadThroughput"), kbit_s * 125)
    session = page.context.new_cdp_session(page)
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", {"offline": False, "latency": 30, **rates})
