"""Some seconds of a live rig as a temporary bag, for commands that work on recordings."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path

import yaml

from cairn_bringup.dds import confined
from cairn_bringup.recordings.bag import Bag, Topic
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.calibration_texts import read_texts
from cairn_core.errors import InputError


@dataclass(frozen=True)
class Heard:
    bag: Path
    counts: dict[Topic, int]  # of the topics that spoke; empty if none did
    silent: list[Topic]  # listened to, with a publisher, and not one message
    advertised: list[Topic]  # every topic of a rig's types that had a publisher, listened to or not
    warnings: list[str]  # the recorder's own, such as a full disk or a missing px4_msgs


@contextmanager
def listen(
    seconds: float,
    topics: ReadingSettings | None = None,
    calibration: Sequence[Path] = (),
    tick: Callable[[float], None] = lambda elapsed_s: None,
) -> Iterator[Heard]:
    """Topics that are not named are found. The bag lasts for the block.

    Seconds count from the first image, or from when one is overdue, and `tick` is told them as they pass.
    The recorder is a process of its own, so the caller needs no ROS, and its DDS settings stay its own.
    """
    if not find_spec("rclpy"):
        raise InputError("Listening to a rig needs ROS. Run scripts/setup, or name a recording.")
    with tempfile.TemporaryDirectory(prefix="cairn-listen-") as name:
        folder = Path(name)
        (folder / "topics.yaml").write_text(yaml.safe_dump({"reading": asdict(topics or ReadingSettings())}))
        texts = [each.text for each in read_texts(calibration)]
        copies = [folder / f"calibration-{number}.yaml" for number, _ in enumerate(texts)]
        for copy, text in zip(copies, texts, strict=True):
            copy.write_text(text, encoding="utf-8")
        given = {"seconds": float(seconds), "spare_gb": 0.1, "bag": "./bag", "config": "topics.yaml"}
        given |= {"graph_file": "graph.json", "calibration": ",".join(copy.name for copy in copies)}
        said = _record(folder, [f"{key}:={json.dumps(value)}" for key, value in given.items()], tick)
        advertised = [
            Topic(*topic) for topic in json.loads((folder / "graph.json").read_text())["advertised"]
        ]
        warnings = [line.removeprefix("WARN ") for line in said.splitlines() if line.startswith("WARN ")]
        with Bag(folder / "bag") as bag:
            heard = Heard(bag.path, bag.counts, bag.silent, advertised, warnings)
        yield heard


def _record(folder: Path, parameters: list[str], tick: Callable[[float], None]) -> str:
    environment = {
        **os.environ,
        "CAIRN_ERROR_FILE": str(folder / "error"),
        "RCUTILS_CONSOLE_OUTPUT_FORMAT": "{severity} {message}",
        "RCUTILS_COLORIZED_OUTPUT": "0",
    }
    command = [sys.executable, "-P", "-m", "cairn_bringup.recorder.node", "--ros-args"]
    command += ["--disable-external-lib-logs", *(word for given in parameters for word in ("-p", given))]
    log, graph = folder / "log", folder / "graph.json"
    with log.open("w") as file:
        recorder = subprocess.Popen(command, cwd=folder, env=confined(environment), stdout=file, stderr=file)
    try:
        while recorder.poll() is None:
            time.sleep(0.1)
            if graph.exists() and (past_s := time.monotonic() - json.loads(graph.read_text())["began_s"]) > 0:
                tick(past_s)
    finally:
        recorder.terminate()
        recorder.wait()
    if (folder / "error").exists():
        raise InputError((folder / "error").read_text())
    if recorder.returncode:
        raise InputError(f"Cannot listen to the rig: {log.read_text()[-500:]} Run scripts/setup again.")
    return log.read_text()
