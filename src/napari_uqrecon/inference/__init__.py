"""Model folders, devices and the slice-by-slice runner."""
