"""How far the nodes reach on the network. Both launchers go by this; see docs/ros.md."""

from collections.abc import Mapping
from pathlib import Path

from cairn_bringup import SHARE
from cairn_core.errors import InputError
from cairn_core.files import typed_path

RANGE, PROFILE = "ROS_AUTOMATIC_DISCOVERY_RANGE", "FASTRTPS_DEFAULT_PROFILES_FILE"
OWN_PROFILE = SHARE / "config/fastdds.xml"

_RANGES = ("LOCALHOST", "SUBNET", "SYSTEM_DEFAULT")


def confined(environment: Mapping[str, str]) -> dict[str, str]:
    """It checks the range and the profile too: where either is wrong, ROS goes on with its defaults."""
    reach = (environment.get(RANGE) or "LOCALHOST").upper()
    profile = typed_path(environment.get(PROFILE) or str(OWN_PROFILE))
    if reach not in _RANGES:
        raise InputError(
            f"discovery:=, or {RANGE}, cannot be {environment[RANGE]!r}. Give one of: {', '.join(_RANGES)}."
        )
    if not profile.is_file():
        raise InputError(
            f"There is no file {profile}. Name a Fast DDS profile in dds_profile:=, or {PROFILE}."
        )
    # ROS's LOCALHOST only stops calling out: it still answers any machine that names this one as a peer.
    if (
        reach == "LOCALHOST"
        and _is_ours(profile)
        and not environment.get("ROS_STATIC_PEERS")
        and "fastrtps" in (environment.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp")
    ):
        reach, profile = "SYSTEM_DEFAULT", SHARE / "config/fastdds_loopback.xml"
    return {**environment, RANGE: reach, PROFILE: str(profile)}


def _is_ours(profile: Path) -> bool:
    """By its text: colcon installs a second copy, and people export the checkout's."""
    return profile.read_bytes() == OWN_PROFILE.read_bytes()
