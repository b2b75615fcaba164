"""`--file`: judging on the user's own model."""
