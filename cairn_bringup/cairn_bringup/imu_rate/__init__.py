"""Keeps an autopilot behind MAVROS streaming what Cairn needs."""
