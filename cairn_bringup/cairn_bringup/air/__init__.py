"""The drone's end of a split graph."""
