"""Known-failure files: which cases fail and how, and which work."""
