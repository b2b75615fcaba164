"""The packed suite."""
