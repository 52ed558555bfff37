"""`report.html`: one page that needs no other file, and prints on one sheet."""

import base64
import html
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from cairn_core.terminal import printable
from cairn_export import statements as say
from cairn_export.surface.records import INFERRED, MEASURED, UNSEEN

_LONG_SIDE_PX = 1400
_PAPER = 244
_KINDS = {"measured": (MEASURED, "#7fb8d8"), "inferred": (INFERRED, "#f0b429"), "unseen": (UNSEEN, "#3d3d46")}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
@page { margin: 11mm }
html { font: 14px/1.35 system-ui, sans-serif; color: #1c1c22; background: #fff; print-color-adjust: exact }
body { max-width: 64rem; margin: 1.5rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin: 0 }
h2 { font-size: 1.1rem; margin: .9rem 0 .25rem; border-bottom: 1px solid #bbb }
p, ul { margin: .25rem 0 }
ul { padding-left: 1.2rem }
.row { display: flex; gap: .5rem; justify-content: center; margin-top: .5rem }
figure { margin: 0; min-width: 0; flex: 1; text-align: center }
img { max-width: 100%; max-height: var(--tall); vertical-align: top }
figcaption { color: #555; font-size: .9rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .12rem .8rem .12rem 0 }
th { white-space: nowrap; width: 1% }
i { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 .7em }
@media print { html { font-size: 11px } body { margin: 0; padding: 0; max-width: none } }
"""


def report_page(manifest: dict, folder: Path) -> str:
    """`folder` holds the walls' pictures."""
    scan, walls, mesh = manifest["scan"], manifest["walls"], manifest["mesh"]
    meshed = f", and a mesh of {mesh['vertices']:,} vertices" if mesh else ""
    body = "".join(
        f"<h2>{title}</h2>{content}\n" for title, content in _sections(manifest).items() if content
    )
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{_text(scan["name"])}: Cairn export</title><style>{_STYLE}</style>
<h1>{_text(scan["name"])}</h1>
<p>Exported by Cairn from {scan["keyframes"]:,} keyframes{", refined" * scan["refined"]}:
{manifest["points"]["count"]:,} points{meshed}.</p>
{_pictures(walls, folder) if walls else f"<p>{_text(say.NO_WALL)}</p>"}
{body}</html>
"""


def _sections(manifest: dict) -> dict[str, str]:
    walls = manifest["walls"]
    tapes = [
        (
            f"Check {number}",
            f"Taped {tape['taped_m']:.3f} m, exported {tape['exported_m']:.3f} m: "
            f"{1e3 * tape['error_m']:+.0f} mm",
        )
        for number, tape in enumerate(manifest["scale"]["tapes"][1:], 1)
    ]
    return {
        "Walls and coverage": _table(
            (f"Wall {wall['wall']}", f"{say.wall_size(wall)}: {say.coverage(wall)} or sky.") for wall in walls
        ),
        "Size and place": _table(
            [
                ("Scale", say.scale_source(manifest)),
                ("Checked", say.checked(manifest)),
                *tapes,
                ("On Earth", say.on_earth(manifest)),
            ]
        ),
        "Expected error": "<p>Cairn's own estimates, at one sigma. They are not checks.</p>"
        + _table([("Surface", say.surface_error(manifest)), ("Size", say.scale_error(manifest))]),
        "Warnings": _list([*say.left_out(manifest), *manifest["warnings"]]),
        "Files": _table(_files(manifest)),
    }


def _pictures(walls: list[dict], folder: Path) -> str:
    legend = "".join(f'<i style="background:{colour}"></i>{kind}' for kind, (_, colour) in _KINDS.items())
    photos = [_shrunk(folder / wall["files"]["photo"]) for wall in walls]
    covers = [
        _coverage(folder / wall["files"]["mask"], photo) for wall, photo in zip(walls, photos, strict=True)
    ]
    titles = [f"Wall {wall['wall']}" for wall in walls]
    if len(walls) == 1:
        normals = _shrunk(folder / walls[0]["files"]["normals"])
        rows = [_row(photos, ["Elevation"], 26), _row([normals, *covers], ["Normals", "Coverage"], 14)]
    else:
        rows = [_row(photos, titles, 20), _row(covers, [f"{title}: coverage" for title in titles], 14)]
    return "".join(rows) + f'<p style="text-align:right">{legend}</p>'


def _row(pictures: list[np.ndarray], captions: list[str], tall_rem: int) -> str:
    figures = (
        f'<figure style="flex:{picture.shape[1] / picture.shape[0]:.3f}">'
        f'<img alt="{caption}" src="{_inline(picture)}"><figcaption>{caption}</figcaption></figure>'
        for picture, caption in zip(pictures, captions, strict=True)
    )
    return f'<div class="row" style="--tall:{tall_rem}rem">{"".join(figures)}</div>'


def _inline(bgr: np.ndarray) -> str:
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.data).decode()}"


def _shrunk(path: Path) -> np.ndarray:
    """BGR, on paper."""
    picture = _read(path)
    share = min(1.0, _LONG_SIDE_PX / max(picture.shape))
    picture = cv2.resize(picture, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
    alpha = picture[..., 3:] / np.float32(255) if picture.shape[2] == 4 else 1.0
    return (picture[..., :3] * alpha + _PAPER * (1 - alpha)).astype(np.uint8)


def _coverage(mask: Path, photo: np.ndarray) -> np.ndarray:
    """Tinted over a faint photo, so that a gap can be told by its place."""
    palette = np.zeros((256, 3), np.uint8)
    for value, colour in _KINDS.values():
        palette[value] = list(bytes.fromhex(colour[1:]))[::-1]
    tint = palette[
        cv2.resize(_read(mask), photo.shape[1::-1], interpolation=cv2.INTER_NEAREST).astype(np.uint8)
    ]
    return (tint * (0.75 + photo.mean(2, np.float32, keepdims=True) / 1020)).astype(np.uint8)


def _read(path: Path) -> np.ndarray:
    picture = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    assert picture is not None
    return picture


def _files(manifest: dict) -> list[tuple[str, str]]:
    colmap = manifest["colmap"]
    photos = f"{colmap['images']} photos and {colmap['points']:,} tie points, in the frame of points.ply"
    if colmap["points"]:
        photos += f"; reprojection error {colmap['reprojection_error_px']:.2f} px"
    if abs(colmap["readout_s"]) > 0.002:
        photos += f", with a rolling shutter of {1e3 * colmap['readout_s']:.0f} ms that COLMAP does not model"
    points = "Metres, z up, with normals and sigma. splats.ply holds them as Gaussian splats."
    rows = [("points.ply, .las", points), ("colmap/", f"{photos}.")]
    if not manifest["mesh"]:
        return rows
    width_px, height_px = manifest["mesh"]["canvas_px"]
    others = " The other walls' are in their own folders." * (len(manifest["walls"]) > 1)
    return [
        (
            "mesh.obj, mesh.glb",
            f"Metres, y up, origin at wall 1's bottom left. The UVs span {width_px} x {height_px} px.",
        ),
        (
            "elevation.png",
            f"Paint on a copy. Its depth, normals, mask and outlines have the same pixels.{others}",
        ),
        *rows,
    ]


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(rows: Iterable[tuple[str, str]]) -> str:
    cells = "".join(f"<tr><th>{_text(name)}<td>{_text(text)}" for name, text in rows)
    return cells and f"<table>{cells}</table>"


def _list(sentences: list[str]) -> str:
    return "".join(["<ul>", *(f"<li>{_text(text)}" for text in sentences), "</ul>"]) if sentences else ""
