"""Volumes, predictions and their files. Nothing here imports torch."""
