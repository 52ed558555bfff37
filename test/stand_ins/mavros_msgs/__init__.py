"""Stands in for the package, which exists only where MAVROS does."""
