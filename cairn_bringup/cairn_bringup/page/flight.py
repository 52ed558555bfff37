"""A flight's side of the page. The node's thread tells it what happens; the server's thread asks it."""

import asyncio
import json
import time
from concurrent.futures import Future
from queue import SimpleQueue
from typing import NamedTuple

import cv2
from aiohttp import web

from cairn_bringup.page.server import Shelf, body_of, given
from cairn_bringup.page.status import Report, current, in_words
from cairn_core.errors import CairnError
from cairn_core.images import decode_photo

ACTIONS = ("save", "pause", "resume", "new_scan")
_LINGER_S = 4.0  # for which a topic stays wanted after the page last asked for it
_FRESH_S = 2.0
_LATE_S = 10.0  # a press that took longer to arrive was given up by the pilot
_ANSWER_S = 25.0  # pausing waits for tracking's jobs
_SMALL_PX, _SMALL_QUALITY = 400, 55


class _View(NamedTuple):
    number: int
    jpeg: bytes
    stamp_ns: int
    taken_s: float  # when that stamp first came: render repeats its last frame


class Flight:
    def __init__(self) -> None:
        self.presses: SimpleQueue[tuple[str, Future[tuple[bool, str]]]] = SimpleQueue()
        self._shelf = Shelf()
        self._reports: dict[str, Report] = {}
        self._map: dict = {}  # what came with the walls
        self._scan: str | None = None  # tracking's. Fusion goes on showing the last until a new one has a map
        self._place: tuple[float, list[float]] | None = None
        self._view: _View | None = None
        self._wanted_s: dict[str, float] = {}

    def wants(self, what: str) -> bool:
        """Of `walls`, `sketch` and `view`, whether someone is looking at it."""
        return time.monotonic() < self._wanted_s.get(what, 0.0)

    def hear(self, node: str, trouble: str, figures: dict[str, str]) -> None:
        self._reports = self._reports | {node: Report(time.monotonic(), trouble, figures)}
        if node == "tracking" and "scan" in figures:
            if self._scan and self._scan != figures["scan"]:
                self._shelf.put_sketch(b"")
            self._scan = figures["scan"]

    def show_walls(self, text: str) -> None:
        self._map = news = json.loads(text)
        self._shelf.put_walls(news.pop("walls"))

    def show_sketch(self, packed: bytes) -> None:
        self._shelf.put_sketch(packed)

    def show_view(self, jpeg: bytes, stamp_ns: int) -> None:
        last = self._view or _View(0, b"", -1, 0.0)
        if jpeg != last.jpeg or stamp_ns != last.stamp_ns:
            taken_s = last.taken_s if stamp_ns == last.stamp_ns else time.monotonic()
            self._view = _View(last.number + 1, jpeg, stamp_ns, taken_s)

    def move(self, place_map_m: list[float]) -> None:
        self._place = time.monotonic(), [round(metres, 2) for metres in place_map_m]

    def routes(self) -> list[web.RouteDef]:
        press = web.post(f"/{{action:{'|'.join(ACTIONS)}}}", self._press)
        return [*self._shelf.routes(), web.get("/state", self._state), web.get("/view", self._picture), press]

    def _want(self, what: str) -> None:
        self._wanted_s[what] = time.monotonic() + _LINGER_S

    async def _state(self, request: web.Request) -> web.Response:
        self._want("walls")
        if request.query.get("tab") == "model":
            self._want("sketch")
        now_s, news = time.monotonic(), self._map
        alive = current(self._reports, now_s)
        figures = alive["tracking"].figures if "tracking" in alive else {}
        state = in_words(self._reports, now_s) | {"live": True, "clock_s": round(now_s, 1)}
        state |= {
            "paused": figures.get("paused") == "True",
            "mapping": {"tracking", "depth", "fusion"} <= {*alive},
        }
        if news and self._scan not in (None, str(news["scan"])):
            return web.json_response(state | Shelf().contents())
        # A drone that is not joined to the main map has a place only on walls of its own part.
        placed = news.get("placed", True) and (figures.get("joined") != "False" or news.get("parts", 1) > 1)
        if placed and (place := self._place) and now_s - place[0] < _FRESH_S:
            state["drone"] = place[1]
        return web.json_response(state | self._shelf.contents() | {"faced": news.get("faced")})

    async def _picture(self, request: web.Request) -> web.Response:
        """Waits a second for one that the page does not have."""
        self._want("view")
        for _ in range(20):
            if (view := self._view) and str(view.number) != request.query.get("after"):
                jpeg = _shrunk(view.jpeg) if "small" in request.query else view.jpeg
                facts = {"X-Number": str(view.number), "X-Age": f"{time.monotonic() - view.taken_s:.1f}"}
                return web.Response(body=jpeg, content_type="image/jpeg", headers=facts)
            await asyncio.sleep(0.05)
        return web.Response(status=204)

    async def _press(self, request: web.Request) -> web.Response:
        if not abs(time.monotonic() - given(await body_of(request), "clock_s", float)) < _LATE_S:
            raise CairnError("That press was held up on the way, so nothing was done. Press again.")
        answer: Future[tuple[bool, str]] = Future()
        self.presses.put((request.match_info["action"], answer))
        try:
            done, sentence = await asyncio.wait_for(asyncio.wrap_future(answer), _ANSWER_S)
        except TimeoutError:
            done, sentence = False, "No answer came. Watch the status before you press again."
        if not done:
            raise CairnError(sentence)
        return web.json_response({"said": sentence})


def _shrunk(jpeg: bytes) -> bytes:
    bgr = decode_photo(jpeg)[..., ::-1]
    share = min(_SMALL_PX / bgr.shape[1], 1)
    bgr = cv2.resize(bgr, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _SMALL_QUALITY])[1].tobytes()
