"""Who may open the page. With a token, every path begins with it; with none, only this machine may."""

import hmac
import os
import re
import secrets
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.text import read_text

TOKEN_VARIABLE = "CAIRN_PAGE_TOKEN"  # not a ROS parameter: anyone on the graph could read that
_TOKEN = re.compile(r"[A-Za-z0-9_-]{12,128}")
_THIS_MACHINE = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def choose_token(needed: bool) -> str:
    """The one given, or else the user's own, which is made once so that a bookmark goes on working."""
    if given := os.environ.get(TOKEN_VARIABLE):
        return _checked(given, "The page's token")
    if not needed:
        return ""
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "cairn" / "page-token"
    if not os.access(path, os.F_OK):
        with replacing(path) as partial:
            partial.touch(0o600)
            partial.write_text(secrets.token_hex(16) + "\n")
    token = _checked(read_text(path).strip(), f"The token in {path}")
    if path.stat().st_mode & 0o077:
        path.chmod(0o600)
    return token


def _checked(token: str, what: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise InputError(f"{what} must be 12 to 128 letters, digits, - or _. Correct it, or remove it.")
    return token


def guard(token: str) -> Any:
    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token:
            if not hmac.compare_digest(
                request.path.split("/")[:2][-1].encode(errors="replace"), token.encode()
            ):
                raise web.HTTPForbidden(text="Open the whole address that Cairn printed, with its token.")
        elif not _THIS_MACHINE.fullmatch(request.host):  # a web site's name that was pointed at this machine
            raise web.HTTPForbidden(text="Open the page as localhost.")
        origin = request.headers.get("Origin")
        foreign = origin is not None and origin.partition("://")[2] != request.host
        foreign |= request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        # A link to the page itself does no harm, and a form cannot send JSON.
        linked = request.method == "GET" and request.path.strip("/") == token
        if (foreign and not linked) or (
            request.method == "POST" and request.content_type != "application/json"
        ):
            raise web.HTTPForbidden(text="Only the page itself may ask that.")
        return await handler(request)

    return admit
