"""A source whose samples are on one clock, whatever its sensors' clocks did."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cairn_bringup.recordings.source import Sample, Source
from cairn_core.clocks.timeline import Timeline
from cairn_core.errors import InputError


def on_one_clock(source: Source) -> Source:
    def samples() -> Iterator[Sample]:
        offset_s = 0.0
        with suppress(InputError):  # samples can be read with no calibration
            offset_s = source.calibrate().time_offset_s
        yield from through(Timeline(offset_s), source.samples(), source.warnings)

    return replace(source, samples=samples)


def through(timeline: Timeline, samples: Iterable[Any], warnings: list[str]) -> Iterator[Any]:
    """At their end, what was done to them is added to the warnings."""
    for sample in samples:
        yield from timeline.add(sample)
    yield from timeline.flush()
    warnings += [note for note in timeline.notes.values() if note not in warnings]
