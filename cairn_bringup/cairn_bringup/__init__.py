"""The cairn command, recordings, the simulator and replay."""
