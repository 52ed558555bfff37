"""How long a user of `cairn view` waits, in Chromium."""

import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from common.browser import DESKTOP, chromium, visit
from common.runs import CAIRN


def waits_s(scan: Path) -> Iterator[tuple[str, float]]:
    with chromium() as browser:
        began_s = time.monotonic()
        with subprocess.Popen(
            [CAIRN, "view", scan], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as view:
            try:
                address = re.search(rb"http://\S+", view.stdout.readline())[0].decode()
                yield "until it serves", time.monotonic() - began_s
                with visit(browser, address, DESKTOP) as page:
                    page.wait_for_selector("#good:not(:empty)")
                    yield "coverage", page.evaluate("performance.now()") / 1000
                    for name, tab, path in (
                        ("first points in 3D", "model", "/sketch/"),
                        ("wall's picture", "measure", "/picture"),
                    ):
                        began_s = time.monotonic()
                        with page.expect_request_finished(lambda request, path=path: path in request.url):
                            page.dispatch_event(f"button[data-tab={tab}]", "click")
                        yield name, time.monotonic() - began_s
            finally:
                view.terminate()
