"""What `cairn calibrate` does, once its arguments are parsed."""

import os
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import cv2
from tqdm import tqdm

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.fitting import fit_rig
from cairn_bringup.calibrating.live import waved_rig
from cairn_bringup.calibrating.results import camchain_yaml, cautions, findings
from cairn_bringup.calibrating.sheet import sheet_pdf
from cairn_bringup.calibrating.views import Views, gather_views
from cairn_bringup.config import load_config
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import NONE, ReadingSettings
from cairn_core.errors import InputError
from cairn_core.files import replacing
from cairn_core.tapes import typed_length_m

_RULERS_M = (0.05, 3.0)


def print_board(given: Namespace) -> None:
    if given.input or given.print.suffix.lower() != ".pdf":
        raise InputError("--print takes the name of a PDF file, and no recording: --print board.pdf")
    papers = {name.lower(): name for name in board.PAPERS}
    if not (paper := papers.get(given.paper.strip().lower())):
        raise InputError(f"There is no paper called {given.paper!r}. Use one of: {', '.join(board.PAPERS)}.")
    _write(given.print, sheet_pdf(paper), given.overwrite)
    print(f"Wrote {given.print}. Print it at actual size on {paper} paper, and follow what it says.")


def calibrate(given: Namespace) -> None:
    cv2.setNumThreads(1)
    settings = replace(load_config(given.config, given.set).reading, depth=NONE)
    square_m = None if given.ruler is None else _ruler_m(given.ruler) / board.RULER_SQUARES
    _check_free(given.out, given.overwrite)
    warnings: list[str] = []
    try:
        with nullcontext(given.input) if given.input else waved_rig(settings, warnings) as path:
            views, image_topic = _look(path, settings, warnings)
        fit = fit_rig(views, square_m)
        _write(given.out, camchain_yaml(fit, image_topic).encode(), given.overwrite)
        print(
            *findings(fit),
            f"Wrote {given.out}. Pass it as --calibration, or calibration:= in a launch.",
            sep="\n",
        )
        warnings += cautions(fit, square_m)
    finally:
        for warning in warnings:
            print(f"Warning: {warning}")


def _look(path: Path, settings: ReadingSettings, warnings: list[str]) -> tuple[Views, str]:
    source = open_source(path, [], settings)
    with tqdm(
        source.samples(), desc="Finding the board", unit=" messages", leave=False, disable=None
    ) as samples:
        views = gather_views(samples, warnings)
    warnings += source.warnings
    return views, source.topics.image.name if source.topics else ""


def _ruler_m(text: str) -> float:
    try:
        length_m = typed_length_m(f"{text} mm" if text.strip()[-1:].isdigit() else text)
    except InputError:
        length_m = 0.0
    if not _RULERS_M[0] <= length_m <= _RULERS_M[1]:
        raise InputError(
            f"--ruler cannot be {text!r}. Give the ruler's length in millimetres, like 192, or add cm or in."
        )
    return length_m


def _check_free(path: Path, overwrite: bool) -> None:
    folder = next((parent for parent in path.absolute().parents if os.access(parent, os.F_OK)), path)
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)) or os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"Cannot write {path}. Name a file in a folder that you may write to.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or add --overwrite.")


def _write(path: Path, content: bytes, overwrite: bool) -> None:
    _check_free(path, overwrite)
    with replacing(path) as partial:
        partial.write_bytes(content)
