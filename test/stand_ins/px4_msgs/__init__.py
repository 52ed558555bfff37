"""Stands in for the package, which exists only where PX4 does."""
