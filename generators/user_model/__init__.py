"""The records of the cases that `--file` makes of the user's own model."""
