"""Records the live rig for a minute, and talks the user through the motions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from cairn_bringup.recorder.listening import Heard, listen
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.errors import InputError

# For how many seconds to do what.
PROMPTS = (
    (5.0, "Pick up the rig, and point it at the board from two rulers' lengths away."),
    (6.0, "Tilt it up and down, about once a second. Keep the board in view."),
    (6.0, "Now turn it left and right."),
    (6.0, "Now roll it, like a steering wheel."),
    (4.0, "Push it briskly left and right, by a hand's width."),
    (4.0, "Now up and down."),
    (4.0, "Now towards the board and back."),
    (
        13.0,
        "Slowly go round the board, and look at it at a slant: from the left, above, the right and below.",
    ),
    (14.0, "Slowly aim past each corner of the board, until half of it leaves the picture."),
    (3.0, "Wave it any way you like. Nearly done."),
)
_TRIAL_S = 1.0


@contextmanager
def waved_rig(
    settings: ReadingSettings, warnings: list[str], prompts: Sequence[tuple[float, str]] = PROMPTS
) -> Iterator[Path]:
    """A bag that lasts for the block. A moment's trial comes first, so that nobody waves at a silent rig."""
    print("Looking for the rig...", flush=True)
    with listen(_TRIAL_S, settings) as heard:
        print(_checked(heard, settings), flush=True)
    *starts_s, total_s = accumulate((seconds for seconds, _ in prompts), initial=0.0)
    waiting = [(start_s, words) for start_s, (_, words) in zip(starts_s, prompts, strict=True)]

    def prompt(elapsed_s: float) -> None:
        while waiting and waiting[0][0] <= elapsed_s:
            start_s, words = waiting.pop(0)
            print(f"{total_s - start_s:3.0f} s to go. {words}", flush=True)

    with listen(total_s, settings, tick=prompt) as heard:
        _checked(heard, settings)
        warnings += heard.warnings
        print("Done. Put the rig down.", flush=True)
        yield heard.bag


def _checked(heard: Heard, settings: ReadingSettings) -> str:
    """Says what was heard."""
    if not any("Image" in topic.msgtype for topic in heard.counts):
        offered = ", ".join(topic.name for topic in heard.advertised if "Image" in topic.msgtype) or "none"
        raise InputError(
            f"No camera was heard (image topics on offer: {offered}). Start the rig's drivers, name the "
            "topic with --set reading.image=TOPIC, or name a recording. "
            "`cairn calibrate --print board.pdf` writes the board."
        )
    topics = open_source(heard.bag, [], settings).topics
    assert topics
    silent = [topic.name for topic in heard.silent if topic.msgtype.endswith(("/Imu", "/SensorCombined"))]
    if silent and not topics.imu:
        raise InputError(
            f"The IMU on {silent[0]} is silent. Have the autopilot stream it, or calibrate the lens alone "
            "with --set reading.imu=none."
        )
    imu = f"the IMU on {topics.imu.name}" if topics.imu else "no IMU, so only the lens will be calibrated"
    return f"Found the camera on {topics.image.name}, and {imu}."
