"""The Review panel, for a reader who wants to know where one reconstruction may be wrong."""
