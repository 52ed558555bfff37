"""A scan in; files for other programs out."""
