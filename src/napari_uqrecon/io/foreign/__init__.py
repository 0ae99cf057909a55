"""Readers for other k-space formats, which `uqrecon convert` turns into fastMRI's layout."""
