"""Keyframes in; depth with sigma out."""
