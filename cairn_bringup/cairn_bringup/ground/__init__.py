"""The laptop's end of a split graph."""
