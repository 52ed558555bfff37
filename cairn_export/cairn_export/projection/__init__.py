"""Projectors: solved from picked points, saved, and what each must show."""
