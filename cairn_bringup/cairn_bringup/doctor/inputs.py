"""A recording, opened as far as it can be: what is missing or unusable becomes a finding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cairn_bringup.recordings.bag import Bag, Topic, is_bag
from cairn_bringup.recordings.bag_source import imu_samples
from cairn_bringup.recordings.camera_topics import IMAGES, named_depth
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import NONE, ReadingSettings
from cairn_bringup.recordings.source import Sample, Source
from cairn_bringup.recordings.topics import choose_imu
from cairn_core import px4
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU
from cairn_core.lens_doubts import lens_warnings
from cairn_core.rig import Rig
from cairn_tracking.checkup.findings import NOTE, PROBLEM, Finding

_KINDS = {
    "Camera": IMAGES,
    "Depth": IMAGES,
    "IMU": (IMU, px4.MSGTYPE),
    "GNSS": ("sensor_msgs/msg/NavSatFix",),
    "Barometer": ("sensor_msgs/msg/FluidPressure",),
}
_SETTINGS = {"Camera": "image", "Depth": "depth", "IMU": "imu", "GNSS": "gnss", "Barometer": "pressure"}
_NOT_STREAMED = "An autopilot sends it only once it is asked to: check the link, and request the stream."
_WHY_SILENT = {
    "Camera": "Check the camera's cable, and that no other program holds it.",
    "Depth": "Check its cable.",
}
_UNSEEN = "If it runs, check ROS_DOMAIN_ID; for another machine, set ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET."
_WHY_UNRECORDED = "Its driver was not streaming, or the recorder's quality of service did not match."


@dataclass
class Input:
    findings: list[Finding] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)  # the topics, by subject
    samples: Callable[[], Iterable[Sample]] = tuple
    frame_count: int = 0
    rig: Rig | None = None
    arrived: bool = False  # whether the samples are in the order of their arrival
    warnings: list[str] = field(default_factory=list)  # the reader's; reading adds to them


def open_input(
    path: Path, files: Sequence[Path], settings: ReadingSettings, advertised: Sequence[Topic] | None = None
) -> Input:
    """`advertised` is given for a live rig. Raises InputError only if nothing of `path` can be read."""
    errors: dict[frozenset[str], InputError] = {}
    for without in map(frozenset, ((), ("IMU",), ("Depth",), ("IMU", "Depth"))):
        fewer = replace(settings, imu=NONE) if "IMU" in without else settings
        fewer = replace(fewer, depth=NONE) if "Depth" in without else fewer
        try:
            source = open_source(path, files, fewer)
        except InputError as error:
            errors[without] = error
            continue
        given = _of_source(source, advertised)
        for subject in without:
            given.findings.append(
                _lack(source.bag, subject, errors[without - {subject}], settings, advertised)
            )
        if "IMU" not in without:
            given.findings += _check_has_imu(source, given, settings, advertised)
        return given
    if not is_bag(path):
        raise errors[without]
    return _without_camera(Bag(path), errors[without], settings, advertised)


def names_of(source: Source) -> dict[str, str]:
    if not (topics := source.topics):
        return {}
    roles = topics.image, topics.depth_image, topics.imu, topics.gnss, topics.pressure
    return {subject: topic.name for subject, topic in zip(_SETTINGS, roles, strict=True) if topic}


def _of_source(source: Source, advertised: Sequence[Topic] | None) -> Input:
    given = Input(
        [], names_of(source), source.samples, source.frame_count, None, bool(source.bag), source.warnings
    )
    try:
        given.rig = source.rig
        given.findings += [Finding(PROBLEM, "Calibration", text) for text in lens_warnings(source.rig.camera)]
    except InputError as error:
        given.findings.append(Finding(PROBLEM, "Calibration", str(error)))
    if source.bag:
        for subject in ("Depth", "GNSS", "Barometer"):
            if subject not in given.names and _silent(source.bag, subject):
                text = _why_absent(source.bag, subject, "", advertised)
                given.findings.append(Finding(NOTE, subject, f"{text} Cairn maps without it."))
    return given


def _check_has_imu(
    source: Source, given: Input, settings: ReadingSettings, advertised: Sequence[Topic] | None
) -> Iterator[Finding]:
    """A folder without one, or a bag with odometry instead, is meant for outside poses."""
    if bag := source.bag:
        has_imu, has_depth = "IMU" in given.names, "Depth" in given.names
    else:
        has_imu, has_depth = (given.rig.has_imu, given.rig.has_depth) if given.rig else (True, False)
    if has_imu:
        return
    if bag and settings.imu != NONE:
        does_without = has_depth or any(topic.msgtype.endswith("/Odometry") for topic in bag.counts)
        if _silent(bag, "IMU") or not does_without:
            yield Finding(NOTE if does_without else PROBLEM, "IMU", _why_absent(bag, "IMU", "", advertised))
            return
    if not has_depth:
        yield Finding(
            NOTE, "IMU", "There is none, so mapping needs outside poses: --poses, or odometry_in:=."
        )


def _without_camera(
    bag: Bag, error: InputError, settings: ReadingSettings, advertised: Sequence[Topic] | None
) -> Input:
    findings, imu = [_lack(bag, "Camera", error, settings, advertised)], None
    try:
        if not (imu := choose_imu(bag, settings.imu)) and settings.imu != NONE:
            findings.append(Finding(PROBLEM, "IMU", _why_absent(bag, "IMU", "", advertised)))
    except InputError as other:
        findings.append(_lack(bag, "IMU", other, settings, advertised))
    return Input(findings, {"IMU": imu.name} if imu else {}, lambda: imu_samples(bag, imu))


def _lack(
    bag: Bag | None,
    subject: str,
    error: InputError,
    settings: ReadingSettings,
    advertised: Sequence[Topic] | None,
) -> Finding:
    """The reader's own words, unless the topic is absent: it knows nothing of silence, nor of a live rig."""
    name = getattr(settings, _SETTINGS[subject])
    if bag and (name or not any(_is_of(topic, subject) for topic in bag.counts)):
        return Finding(PROBLEM, subject, _why_absent(bag, subject, name, advertised))
    text = str(error).replace(f"The bag {bag.path}", "The rig") if bag and advertised else str(error)
    return Finding(PROBLEM, subject, text)


def _is_of(topic: Topic, subject: str) -> bool:
    return topic.msgtype in _KINDS[subject] and (
        topic.msgtype not in IMAGES or named_depth(topic) == (subject == "Depth")
    )


def _silent(bag: Bag, subject: str) -> list[str]:
    return [topic.name for topic in bag.silent if _is_of(topic, subject)]


def _why_absent(bag: Bag, subject: str, name: str, advertised: Sequence[Topic] | None) -> str:
    live = advertised is not None
    if silent := [each for each in _silent(bag, subject) if not name or f"/{name.strip('/')}/" in f"{each}/"]:
        if not live:
            return f"{silent[0]} was recorded, but holds no message. {_WHY_UNRECORDED} Record it again."
        return f"{silent[0]} has a publisher but is silent. {_WHY_SILENT.get(subject, _NOT_STREAMED)}"
    what = name or {"Camera": "an image", "IMU": "an IMU"}.get(subject, "it")
    lack = f"Nothing publishes {what}." if live else f"The recording lacks {what}."
    if others := [topic.name for topic in advertised or bag.counts if _is_of(topic, subject) and name]:
        return f"{lack} Try {' or '.join(f'--set reading.{_SETTINGS[subject]}={each}' for each in others)}."
    if not live:
        return f"{lack} Record it too{', or map with --poses' * (subject == 'IMU')}."
    return f"{lack} Start its driver." if advertised else f"{lack} Start its driver. {_UNSEEN}"
