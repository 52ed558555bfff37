"""The cairn command, recordings, the simulator and replay."""

from pathlib import Path

SHARE = Path(__file__).parent / "share"  # launch/ and config/; in a checkout, links to them
