"""Tracking with a depth camera."""
