"""What Cairn's stages share: records, geometry, cameras, settings and the scan file."""
