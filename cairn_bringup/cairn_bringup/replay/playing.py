"""Which of a bag's messages a replay plays, and when."""

from collections.abc import Iterable, Iterator, Sequence

from cairn_bringup.recordings.bag import Record, Topic

_LEAD_FRAMES = 30  # the first new frame needs the samples from before it
_STEPS_NS = range(-50_000_000, 1_000_000_000)  # of the log's time; others are gaps, or its clock was set


def unheld(records: Iterable[Record], image: Topic, held: Sequence[bool]) -> Iterator[Record]:
    """Without the frames that are `held` by the scan already, and the samples that only they would need."""
    frames, met = 0, set[Topic]()
    for record in records:
        topic, coming = record[0], held[frames : frames + _LEAD_FRAMES] or held[-1:] or [False]
        if topic is image:
            frames, wanted = frames + 1, not coming[0]
        else:
            wanted = not all(coming) or (topic.msgtype.endswith("/CameraInfo") and topic not in met)
            met.add(topic)
        if wanted:
            yield record


def timed(records: Iterable[Record]) -> Iterator[tuple[float, Record]]:
    """Each with its seconds since the start, which do not count a time in which nothing is played."""
    played_ns, last_ns = 0, None
    for record in records:
        if last_ns is not None and record[1] - last_ns in _STEPS_NS:
            played_ns += record[1] - last_ns
        last_ns = record[1]
        yield played_ns * 1e-9, record
