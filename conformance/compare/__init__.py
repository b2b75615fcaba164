"""Whether a result is right, and if not, where and why."""
