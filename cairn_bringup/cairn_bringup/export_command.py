"""`cairn export`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from cairn_bringup.finished_scan import finished_camera, open_finished
from cairn_bringup.run_folder import refuse_faulty, stored_report
from cairn_core.errors import InputError, NothingMappedError
from cairn_core.tapes import typed_length_m
from cairn_core.text import number
from cairn_export import statements as say
from cairn_export.exporting import Wishes, export
from cairn_export.manifest import REPORT
from cairn_export.provenance import read_provenance
from cairn_export.publishing import kept_lines
from cairn_export.scale import Taped
from cairn_export.source import read_source


def export_scan(given: Namespace) -> None:
    wishes = Wishes(mm_per_px=given.mm_per_px, overwrite=given.overwrite)
    if given.max_vertices is not None:
        wishes = replace(wishes, max_vertices=given.max_vertices)
    tapes = list(map(_taped, given.tape))
    with open_finished(given.folder) as scan:
        scan.snapshot()
        report = scan.note("final").get("report") or stored_report(given.folder) or {}
        refuse_faulty(report)
        facts = read_provenance(scan, report)
        facts = replace(facts, tapes=tapes + facts.tapes)
        manifest, kept = export(read_source(scan, finished_camera(scan)), facts, given.out, wishes)
    print("\n".join([*_summary(manifest, given.out), *kept_lines(given.out, kept)]))
    if not manifest["walls"]:
        raise NothingMappedError(f"{say.NO_WALL} For a facade, fly along it with the camera towards it.")


def _taped(words: list[str]) -> Taped:
    try:
        ends_m = np.reshape([number(word) for word in words[:6]], (2, 3))
    except ValueError as error:
        raise InputError(
            f"--tape: {error}. Give both ends in metres, like -3 2.5 10, then the length."
        ) from error
    return Taped(ends_m, typed_length_m(words[6]))


def _summary(manifest: dict, out: Path) -> list[str]:
    mesh = manifest["mesh"]
    return [
        *(
            f"Wall {wall['wall']:<4} {out / wall['files']['photo']} ({say.wall_size(wall)})"
            for wall in manifest["walls"]
        ),
        *([f"Mesh      {out / 'mesh.obj'} and .glb ({mesh['vertices']:,} vertices)"] if mesh else []),
        f"Points    {out / 'points.ply'} and .las ({manifest['points']['count']:,}), "
        "with splats.ply and colmap/",
        f"Scale     {say.scale_source(manifest)}",
        f"Checked   {say.checked(manifest)}",
        f"Report    {out / REPORT}",
        *(f"Warning   {warning}" for warning in [*say.left_out(manifest), *manifest["warnings"]]),
    ]
