"""Masks, Fourier transforms and simulated coils."""
