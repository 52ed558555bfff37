"""Calibration files that travel as text: in a bag of Cairn's recorder, and on a topic when that is played."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from cairn_core.calibration import Calibration

TOPIC = "/cairn/calibration"  # std_msgs/String: one message for each file, in their order


def calibration_with(texts: Sequence[str], files: Sequence[Path], image_topic: str) -> Calibration:
    """Files that are named win over those that were carried."""
    with tempfile.TemporaryDirectory(prefix="cairn-recorded-") as folder:
        carried = [Path(folder, f"calibration-{number}.yaml") for number, _ in enumerate(texts, 1)]
        for path, text in zip(carried, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return Calibration([*carried, *files], image_topic)
