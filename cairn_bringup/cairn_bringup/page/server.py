"""What a flight's page and a finished scan's share: the static files, the walls and the 3D sketch.

The page pulls everything, so a slow or vanished phone makes nothing pile up.
"""

import asyncio
import json
import threading
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from cairn_bringup.page.access import HEADERS, guard
from cairn_bringup.page.listening import Door
from cairn_core.errors import CairnError

_STATIC = Path(__file__).parent / "static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SKETCHES_KEPT = 4  # a slow link is still loading one when the next ones come


class Shelf:
    """The large things, each with a tag that changes when it does. Any one thread may put them."""

    def __init__(self) -> None:
        self._walls: dict[str, tuple[dict, bytes]] = {}  # each one's entry in the contents, and its text
        self._sketches: dict[int, bytes] = {}

    def put_walls(self, sheets: dict[str, dict]) -> None:
        walls = {}
        for number, sheet in sheets.items():
            text = json.dumps(sheet, separators=(",", ":")).encode()
            walls[number] = {"number": int(number), "tag": zlib.crc32(text), "gaps": len(sheet["gaps"])}, text
        self._walls = walls

    def put_sketch(self, packed: bytes) -> None:
        tag = zlib.crc32(packed)
        older = [item for item in self._sketches.items() if item[0] != tag][1 - _SKETCHES_KEPT :]
        self._sketches = dict([*older, (tag, packed)]) if packed else {}

    def contents(self) -> dict:
        sketches = [{"tag": tag, "bytes": len(packed)} for tag, packed in self._sketches.items()]
        walls = [entry for entry, _ in self._walls.values()]
        return {"walls": walls, "sketch": sketches[-1] if sketches else None}

    def routes(self) -> list[web.RouteDef]:
        return [web.get(r"/walls/{number:\d+}", self._wall), web.get(r"/sketch/{tag:\d{1,10}}", self._sketch)]

    async def _wall(self, request: web.Request) -> web.Response:
        _, text = found(self._walls.get(request.match_info["number"]))
        return _compressed(text, "application/json")

    async def _sketch(self, request: web.Request) -> web.Response:
        packed = found(self._sketches.get(int(request.match_info["tag"])))
        return web.Response(body=packed[given(request.query, "from", int) : given(request.query, "to", int)])


def found(thing: Any) -> Any:
    if thing is None:
        raise web.HTTPNotFound(text="That is no longer there.")
    return thing


def given(fields: Any, name: str, kind: Callable[[Any], Any]) -> Any:
    """A field of a query or of a JSON body."""
    try:
        return kind(fields[name])
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise web.HTTPBadRequest(text=f"The request's {name} is missing or malformed.") from error


async def body_of(request: web.Request) -> Any:
    try:
        return await request.json()
    except (ValueError, LookupError) as error:
        raise web.HTTPBadRequest(text="The request is not JSON.") from error


class Server:
    """Serves from a thread of its own, until it is closed."""

    def __init__(self, door: Door, routes: Iterable[web.RouteDef]):
        root = f"/{door.token}" if door.token else ""
        app = web.Application(middlewares=[guard(door.token), _refusing], client_max_size=10_000)
        app.on_response_prepare.append(_add_headers)
        files = {f"/{path.name}": _file(path) for path in _STATIC.iterdir() if path.suffix in _TYPES}
        files["/"] = files.pop("/index.html")
        app.add_routes(web.get(root + path, handler) for path, handler in files.items())
        app.add_routes(web.route(route.method, root + route.path, route.handler) for route in routes)
        if root:
            app.router.add_get(root, _to_folder)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, name="page", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._open(door), self._loop).result()

    async def _open(self, door: Door) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, door.listener).start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@web.middleware
async def _refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except CairnError as error:
        raise web.HTTPUnprocessableEntity(text=str(error)) from error


async def _add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


async def _to_folder(request: web.Request) -> web.Response:
    raise web.HTTPFound(f"{request.path}/")


def _file(path: Path) -> Handler:
    content = path.read_bytes()

    async def send(_request: web.Request) -> web.Response:
        return _compressed(content, _TYPES[path.suffix])

    return send


def _compressed(content: bytes, kind: str) -> web.Response:
    response = web.Response(body=content, content_type=kind, charset="utf-8")
    response.enable_compression()
    return response
