"""Closing loops and joining segments in flight. See docs/architecture.md."""
