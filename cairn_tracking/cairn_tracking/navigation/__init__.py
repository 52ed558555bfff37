"""GNSS and barometer."""
