"""Simulated k-space from magnitude images."""
