"""Scales and intervals, and the check that a scan is one they hold for."""
