"""What the checks find."""

from enum import Enum
from typing import NamedTuple

AGAIN = "Run `cairn calibrate`."
COPES = "Cairn allows for it; `cairn calibrate` does better."
HOW_TO_TURN = "Before a textured wall, slowly pan the rig, nod it and roll it, 20 degrees each way."


class Level(Enum):
    OK = "ok"
    NOTE = "note"  # Cairn copes with it
    UNCHECKED = "unchecked"
    PROBLEM = "PROBLEM"  # it spoils the flight


OK, NOTE, UNCHECKED, PROBLEM = Level


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str  # what was found; then, unless all is well, the remedy. With none, it gets no line


def graded(value: float, note: float, problem: float) -> Level:
    return PROBLEM if value > problem else NOTE if value > note else OK
