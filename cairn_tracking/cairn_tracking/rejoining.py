"""Which scan a tracking node flies into. One that its launcher has restarted knows its own by a note."""

from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from cairn_core.errors import InputError
from cairn_core.scan import Scan
from cairn_core.scan_file import FILE_NAME, check_free, holds_scan
from cairn_core.scan_folders import scan_folders
from cairn_tracking.past import Past

Standing = Literal["flying", "paused", "left"]


class Destination(NamedTuple):
    folder: Path
    past: Past | None = None
    paused: bool = False


def note_launch(scan: Scan, token: str, standing: Standing) -> None:
    scan.set_note("launch", {"token": token, "standing": standing})


def choose_scan(out: Path, token: str, resume: bool) -> Destination:
    begun = takewhile(lambda folder: (folder / FILE_NAME).exists(), scan_folders(out))
    flown = [folder for folder in begun if holds_scan(folder)]
    for folder in reversed(flown) if token else ():
        note = {}
        with suppress(InputError), Scan(folder) as scan:  # one that cannot be read is not this launch's
            note = scan.note("launch", {})
        if note.get("token") == token:
            if note["standing"] == "left":
                return Destination(next_folder(out, folder))
            return Destination(folder, Past.load(folder, same_frame=True), note["standing"] == "paused")
    if resume and flown:
        check_free(flown[-1], "out:=", overwrite=True)
        return Destination(flown[-1], Past.load(flown[-1]))
    if out in flown:
        raise InputError(
            f"{out} already holds a scan. Choose another folder with out:=, or add resume:=true to go on."
        )
    check_free(out, "out:=")
    return Destination(out)


def next_folder(out: Path, left: Path) -> Path:
    """The first free one after it. The one that is left may not be on the disk yet."""
    folders = scan_folders(out)
    next(folder for folder in folders if folder == left)
    return next(folder for folder in folders if not holds_scan(folder))
