"""The link of a split graph: the drone's scan is copied to the laptop as it grows. See docs/rigs.md."""
