"""What the checks find."""

from enum import Enum
from typing import NamedTuple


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
