"""The device suite."""
