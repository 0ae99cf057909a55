"""The Compare panel, for a researcher who wants to know which method to believe."""
