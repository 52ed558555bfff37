"""Fitting a finished map to its photographs. See docs/architecture.md."""
