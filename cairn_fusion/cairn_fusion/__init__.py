"""Depth frames in; the surfel map out."""
