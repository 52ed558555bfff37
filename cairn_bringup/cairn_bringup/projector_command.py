"""`cairn projector`: solve a projector or take a saved one, and draw what it must show."""

from argparse import Namespace
from pathlib import Path

from cairn_bringup.run_folder import write_png
from cairn_core.errors import InputError
from cairn_export.projection import saving
from cairn_export.projection.aligning import align
from cairn_export.projection.artwork import lay
from cairn_export.projection.drawing import draw
from cairn_export.projection.model import Model
from cairn_export.projection.pattern import pattern
from cairn_export.projection.point_table import read_rows
from cairn_export.projection.projector import Projector
from cairn_export.projection.solving import Optics
from cairn_export.publishing import digest, kept_lines, publish, staging

_MODEL, _PATTERN = "model.png", "pattern.png"


def run_projector(given: Namespace) -> None:
    model, folder = Model(given.folder), saving.folder_of(given.folder, given.name)
    out = _picture_path(given, model, folder)
    sheets, saved = lay(given.artwork, model), saving.read_saved(folder)
    record = _solved(given, model, saved) if given.points else _restated(given, model, saved)
    projector = saving.restore(record, model.facade_from_map)
    lines = _summary(folder.name, record)

    # Drawing artwork with a projector that is up to date writes nothing else.
    up_to_date = saved and saved["facade_from_map"] == model.manifest["facade_from_map"]
    if given.points or not sheets or not up_to_date:
        kept = _save(folder, model, projector, record, _replaceable(folder, saved, bool(given.points)))
        lines.append(f"Saved     {folder / saving.FILE}, with {_MODEL} and {_PATTERN}")
        lines += kept_lines(folder, kept)
    if out:
        write_png(out, draw(model, projector, sheets)[..., ::-1])
        lines.append(f"Picture   {out}")
    print("\n".join(lines))


def _replaceable(folder: Path, saved: dict | None, solved_anew: bool) -> dict[str, str]:
    """The digests of the files that may be written over. An earlier solution is kept."""
    if not saved:
        return {}
    return saved["files"] | ({} if solved_anew else {saving.FILE: digest(folder / saving.FILE)})


def _save(
    folder: Path, model: Model, projector: Projector, record: dict, ours: dict[str, str]
) -> dict[str, str]:
    """Returns the new names of the files that were in the way."""
    photos = [model.folder / wall["files"]["photo"] for wall in model.manifest["walls"]]
    with staging(folder) as stage:
        write_png(stage / _MODEL, draw(model, projector, lay(photos, model))[..., ::-1])
        write_png(stage / _PATTERN, pattern(model, projector, record["points"])[..., ::-1])
        return publish(stage, folder, ours, saving.FILE, record)


def _picture_path(given: Namespace, model: Model, folder: Path) -> Path | None:
    """Where the artwork is drawn to, if there is any."""
    if given.out and (not given.artwork or given.out.suffix.lower() != ".png"):
        raise InputError(
            "--out names the PNG that artwork is drawn to. Give --artwork, and end it with .png."
        )
    if not given.artwork:
        return None
    out = given.out or folder / "artwork" / f"{given.artwork[0].stem}.png"
    taken = [*given.artwork, *(model.folder / name for name in model.manifest["files"])]
    if out.resolve() in {path.resolve() for path in taken}:
        raise InputError(f"{out} is your artwork or a part of the export. Choose another --out.")
    return out


def _solved(given: Namespace, model: Model, saved: dict | None) -> dict:
    if not (size_px := given.size or (saved and tuple(saved["lens"]["size_px"]))):
        raise InputError("The projector's size is not known yet. Add it like --size 1920x1080.")
    rows, waiting = read_rows(given.points)
    if waiting:
        print(f"Skipped   {', '.join(waiting)}: no projector pixel yet")
    shift = (given.shift[0] / 100, given.shift[1] / 100) if given.shift else None
    return align(rows, Optics(size_px, given.throw, shift), model, saved["points"] if saved else [])


def _restated(given: Namespace, model: Model, saved: dict | None) -> dict:
    if not saved:
        others = (
            ", ".join(path.name for path in saving.saved_in(model.folder) if saving.read_saved(path))
            or "none"
        )
        raise InputError(
            f"No projector {given.name!r} is saved in {model.folder} (saved: {others}). "
            "Solve it with --points FILE.csv --size WxH."
        )
    if saving.is_stale(saved, model.manifest):
        raise InputError(
            f"Projector {given.name} is stale: the map has changed since it was solved. "
            "Solve it again with --points, and check its pattern on the wall."
        )
    if given.throw or given.shift or given.size not in (None, tuple(saved["lens"]["size_px"])):
        raise InputError("--size, --throw and --shift are for solving a projector. Add --points FILE.csv.")
    return saved | saving.describe(saving.restore(saved, model.facade_from_map), model.facade_from_map)


def _summary(name: str, record: dict) -> list[str]:
    lens, miss, (x, y, z) = record["lens"], record["predicted_miss"], record["obj"]["position_m"]
    strays = [point for point in record["points"] if not point["used"]]
    return [
        f"Projector {name}: {x:.2f} m right of the origin, {y:.2f} m up and {z:.2f} m out from wall 1",
        f"Lens      Throw ratio {lens['throw_ratio']:.3f}, "
        f"shifted {100 * lens['shift_right']:.1f} % right and "
        f"{100 * lens['shift_up']:.1f} % up",
        f"Fit       {len(record['points']) - len(strays)} points, to {record['fit_px']:.1f} px",
        f"Miss      Predicted: typically {100 * miss['typical_m']:.1f} cm, "
        f"and up to {100 * miss['worst_m']:.1f} cm "
        "at the model's worst part",
        *(
            f"Warning   Point {point['name']} is mis-picked, "
            f"{point['misfit_px']:.0f} px from where the others put "
            "it. It was left out."
            for point in strays
        ),
        *([f"Warning   {record['advice']}"] if record["advice"] else []),
    ]
