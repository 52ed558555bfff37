"""The mesh and the elevations. See docs/export.md."""
