"""Surfels and a pose in; images out."""
