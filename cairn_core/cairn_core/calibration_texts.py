"""From the files that a user names to the calibrations in them: unpacked, followed and parsed."""

import os
import re
import tarfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cairn_core.calibration_section import Section
from cairn_core.errors import InputError
from cairn_core.text import read_text
from cairn_core.yaml_text import parse_yaml

WHICH_FILES = (
    "Pass the YAML from `cairn calibrate`, Kalibr, OpenVINS, VINS, EuRoC, OpenCV or camera_calibration."
)

_OPENVINS_FILES = ("relative_config_imucam", "relative_config_imu")
_MOST_PACKED_BYTES = 10**9  # unpacked, with the pictures of the board
_MOST_OST_BYTES = 10**5
_OST_KEYS = {"projection": "projection_matrix", "distortion": "distortion_coefficients"}
_TWO_CAMERAS = "holds a stereo pair. Unpack calibrationdata.tar.gz, and pass its left.yaml or right.yaml."


class CalibrationText(NamedTuple):
    """It needs no other file, so a bag can carry it."""

    source: str
    text: str

    def parsed(self) -> Section:
        if re.search(r"^ *\[image\]", self.text, re.MULTILINE):
            return Section(self.source, _ost_values(self))
        try:
            return Section(self.source, parse_yaml(self.text, self.source))
        except InputError as error:
            if re.search("intrinsics|matrix|noise|T_", self.text) and "Calibration results" not in self.text:
                raise
            raise InputError(f"{self.source} is no calibration file. {WHICH_FILES}") from error


def read_texts(paths: Sequence[Path]) -> list[CalibrationText]:
    """An estimator's settings bring the files that they name."""
    texts = []
    for path in paths:
        if path.name.lower().endswith((".tar.gz", ".tgz", ".tar")):
            texts.append(CalibrationText(str(path), _packed_ost(path)))
            continue
        own = CalibrationText(str(path), read_text(path))
        document = own.parsed()
        if "relative_config_imucam" in document:
            texts += [_named(path, document, key) for key in _OPENVINS_FILES if key in document]
        elif "cam0_calib" in document and os.path.isfile(path.parent / document.text("cam0_calib")):  # noqa: PTH113
            texts += [_named(path, document, "cam0_calib"), own]  # VINS-Fusion's lens, and its transform
        else:
            texts.append(own)
    return texts


def _named(settings: Path, document: Section, key: str) -> CalibrationText:
    path = settings.parent / document.text(key)
    try:
        return CalibrationText(str(path), read_text(path))
    except InputError as error:
        raise InputError(
            f"{settings} holds an estimator's settings, and names its calibration. {error}"
        ) from error


def _packed_ost(path: Path) -> str:
    """camera_calibration saves its pictures, and after them ost.yaml."""
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                name = Path(member.name).name
                if name == "ost.yaml" and member.isfile() and member.size <= _MOST_OST_BYTES:
                    file = archive.extractfile(member)
                    return file.read().decode("utf-8-sig") if file else ""
                if name.startswith("right"):
                    raise InputError(f"{path} {_TWO_CAMERAS}")
                ours = member.isdir() or name.startswith(("left", "ost", "."))
                if not ours or member.offset + member.size > _MOST_PACKED_BYTES:
                    break
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise InputError(f"Cannot unpack {path}: {cause}. Check the path, or save it again.") from error
    raise InputError(f"{path} is not camera_calibration's archive with an ost.yaml. Unpack it. {WHICH_FILES}")


def _ost_values(ost: CalibrationText) -> dict[str, list[str]]:
    """ost.txt has each name on a line, and its numbers on the next ones."""
    if ost.text.count("[image]") > 1:
        raise InputError(f"{ost.source} {_TWO_CAMERAS}")
    values: dict[str, list[str]] = {}
    cells: list[str] = []
    for line in map(str.strip, ost.text.splitlines()):
        if line[:1].isalpha() and line.lower() != "nan":
            cells = values.setdefault(_OST_KEYS.get(line, line), [])
        elif not line.startswith(("#", "[", "```")):
            cells += line.split()
    return values
