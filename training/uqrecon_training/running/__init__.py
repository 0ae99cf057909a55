"""Run stages into a model folder, on one device or many."""
