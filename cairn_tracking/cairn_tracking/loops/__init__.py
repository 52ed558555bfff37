"""Closing loops and joining segments in flight. See docs/loops.md."""
