"""Bags and folders of images, read as one stream of measurements. See docs/recordings.md."""
