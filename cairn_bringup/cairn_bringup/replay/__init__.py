"""Plays a bag to the live nodes."""
