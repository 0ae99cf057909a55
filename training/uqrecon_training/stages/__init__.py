"""What each network learns, and from which others."""
