"""Puts a rig's sensors on one clock that never steps."""
