"""A finished scan's side of the page, and `cairn view`."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from aiohttp import web

from cairn_bringup.finished_scan import MIN_SURFELS, finished_camera, open_finished
from cairn_bringup.page.listening import open_door
from cairn_bringup.page.measures import Measures
from cairn_bringup.page.relief import Relief
from cairn_bringup.page.server import Server, Shelf, body_of, found, given
from cairn_core.coverage.plain import Photos, thumbnail
from cairn_core.coverage.sheet import sheet
from cairn_core.coverage.wall import Box, cover_walls
from cairn_core.errors import NothingMappedError
from cairn_core.scan import Scan
from cairn_core.sketch import pack_sketch
from cairn_core.surfels import gather
from cairn_core.walls import up_direction

_SKETCH_POINTS = 4_000_000
_CLOSE_UP_PX = 2048
_FARTHEST_M = 1e7


def view(folder: Path, host: str, port: int) -> None:
    """Serves until Ctrl-C."""
    door = open_door(host, port)
    with door.listener, closing(Server(door, Finished(folder).routes())), suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(door.invitation(), flush=True)
        print("Ctrl-C ends it.", file=sys.stderr)
        threading.Event().wait()


class Finished:
    def __init__(self, folder: Path):
        self._folder, self._notices = folder, []
        with open_finished(folder) as scan:
            scan.snapshot()
            self._camera, poses, self._mask = finished_camera(scan), scan.poses("final"), scan.mask()
            self._surfels = gather(scan.submaps("final"), poses, poses.main_segment())
            if len(self._surfels) < MIN_SURFELS:
                raise NothingMappedError(f"The scan in {folder} has no map. `cairn finish` tells why.")
            self._members = np.flatnonzero(poses.segments == poses.main_segment())
            self._cameras = poses.map_from_camera[self._members]
            photos = Photos(
                self._cameras,
                lambda member: thumbnail(scan.keyframe(self._members[member]).photo, self._camera),
            )
            coverages = cover_walls(self._surfels, self._cameras, self._camera.pinhole, photos)
        self._coverages = {str(number): coverage for number, coverage in enumerate(coverages, 1)}
        self._shelf, self._measures = Shelf(), Measures(folder, poses)
        self._shelf.put_walls({n: sheet(coverage, self._cameras) for n, coverage in self._coverages.items()})
        if apart := len(np.unique(poses.segments)) - 1:
            self._notices.append(f"Parts of the flight that could not be joined are not shown: {apart}.")
        self._reliefs: dict[str, Relief] = {}
        self._worker = ThreadPoolExecutor(1)  # so that the state is answered while a picture is made
        # The first picture needs neither, and both are ready by the time that another tab is opened.
        self._worker.submit(self._sketch)
        self._worker.submit(self._relief, "1")

    def routes(self) -> list[web.RouteDef]:
        return [
            *self._shelf.routes(),
            web.get("/state", self._state),
            web.get("/walls/{wall}/picture", self._picture),
            web.get("/walls/{wall}/close-up", self._close_up),
            web.get("/measures", self._listing),
            web.get("/points.csv", self._csv),
            web.post("/point", self._change(self._put_point)),
            web.post("/point/remove", self._change(self._remove_point)),
            web.post("/tape", self._change(self._add_tape)),
            web.post("/tape/remove", self._change(self._remove_tape)),
        ]

    async def _aside(self, job: Callable[[], Any]) -> Any:
        return await asyncio.wrap_future(self._worker.submit(job))

    def _sketch(self) -> None:
        self._shelf.put_sketch(pack_sketch(self._surfels, up_direction(self._cameras), _SKETCH_POINTS))

    def _relief(self, wall: str) -> Relief:
        if wall not in self._reliefs:
            self._reliefs[wall] = Relief(found(self._coverages.get(wall)), self._surfels)
        return self._reliefs[wall]

    async def _state(self, _request: web.Request) -> web.Response:
        state = {
            "live": False,
            "level": "idle",
            "headline": self._folder.resolve().name,
            "notices": self._notices,
        }
        return web.json_response(state | self._shelf.contents())

    async def _picture(self, request: web.Request) -> web.Response:
        return await self._aside(lambda: _jpeg(self._relief(request.match_info["wall"]).rgb))

    async def _close_up(self, request: web.Request) -> web.Response:
        box = Box(*given(request.query, "box", lambda text: _metres(text.split(","), 4)))
        width_px = given(request.query, "width", int)
        if not (min(box[2:]) > 0 and 0 < width_px * max(box.height_m / box.width_m, 1) <= _CLOSE_UP_PX):
            raise web.HTTPBadRequest(text=f"A close-up has up to {_CLOSE_UP_PX} pixels each way.")

        def make() -> web.Response:
            relief = self._relief(request.match_info["wall"])
            rgb = relief.close_up(box, width_px, self._cameras, self._camera, self._photo, self._mask)
            return web.Response(status=204) if rgb is None else _jpeg(rgb)

        return await self._aside(make)

    def _photo(self, member: int) -> bytes:
        with Scan(self._folder) as scan:
            return scan.keyframe(self._members[member]).photo

    async def _listing(self, _request: web.Request) -> web.Response:
        return web.json_response(await self._aside(self._measures.listing))

    async def _csv(self, _request: web.Request) -> web.Response:
        download = {"Content-Disposition": 'attachment; filename="points.csv"'}
        return web.Response(
            text=await self._aside(self._measures.csv), content_type="text/csv", headers=download
        )

    def _change(self, change: Callable[[Any], str | None]) -> Any:
        """Answers with the new listing, and with the question that the change raised, if any."""

        async def handle(request: web.Request) -> web.Response:
            body = await body_of(request)
            question = await self._aside(lambda: change(body))
            return web.json_response(await self._aside(self._measures.listing) | {"question": question})

        return handle

    def _put_point(self, body: Any) -> None:
        """On a wall, or else anywhere in the map."""
        if wall := given(body, "wall", str):
            place_m = self._relief(wall).pick(*given(body, "at_m", lambda values: _metres(values, 2)))
        else:
            place_m = np.array(given(body, "at_m", lambda values: _metres(values, 3)))
        self._measures.put_point(place_m, given(body, "name", str))

    def _remove_point(self, body: Any) -> None:
        self._measures.remove_point(given(body, "name", str))

    def _add_tape(self, body: Any) -> str:
        names = given(body, "names", lambda values: list(map(str, values)))
        return self._measures.add_tape(names, given(body, "length", str), given(body, "sure", bool))

    def _remove_tape(self, body: Any) -> None:
        self._measures.remove_tape(given(body, "index", int), given(body, "taped_m", float))


def _metres(values: Any, count: int) -> list[float]:
    metres = [float(value) for value in values]
    if len(metres) != count or not all(abs(value) < _FARTHEST_M for value in metres):
        raise ValueError
    return metres


def _jpeg(rgb: np.ndarray) -> web.Response:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return web.Response(body=jpeg.tobytes(), content_type="image/jpeg")
