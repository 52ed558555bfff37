"""The nodes' diagnostics in plain words."""

from typing import NamedTuple

SILENT_S = 4.0  # each reports every second

_STATES = {
    "waiting": ("warn", "Waiting for the sensors"),
    "starting": ("warn", "Finding the scale"),
    "tracking": ("good", "Tracking"),
    "coasting": ("warn", "Cannot see enough"),
    "lost": ("bad", "Tracking lost"),
    "paused": ("idle", "Paused"),
}
# What it means for the pilot when that node is gone.
_WITHOUT = {
    "tracking": "Nothing is being recorded.",
    "depth": "The map is not growing.",
    "fusion": "The map is not growing.",
    "render": "There is no live picture.",
}


class Report(NamedTuple):
    heard_s: float  # on the monotonic clock
    trouble: str
    figures: dict[str, str]


def current(reports: dict[str, Report], now_s: float) -> dict[str, Report]:
    return {name: report for name, report in reports.items() if now_s - report.heard_s < SILENT_S}


def in_words(reports: dict[str, Report], now_s: float) -> dict:
    """A headline with its level, and what the pilot should know, the most urgent first."""
    alive = current(reports, now_s)
    silences = [
        f"The {name} node has been silent for {now_s - reports[name].heard_s:.0f} s. {loss}"
        for name, loss in _WITHOUT.items()
        if name in reports and name not in alive
    ]
    troubles = (alive[name].trouble for name in sorted(alive, key=lambda name: name != "tracking"))
    notices = [*silences, *dict.fromkeys(filter(None, troubles))]
    if absent := [name for name in _WITHOUT if name not in reports]:
        notices.append(f"Not heard from yet: {', '.join(absent)}.")
    if "tracking" in alive:
        level, headline = _STATES.get(alive["tracking"].figures.get("state", ""), ("warn", "Starting"))
    else:
        level, headline = ("bad", "Tracking is silent") if "tracking" in reports else ("warn", "Starting")
    if level == "good" and notices:  # green promises that all is well
        level = "bad" if silences else "warn"
    return {"level": level, "headline": headline, "notices": notices}
