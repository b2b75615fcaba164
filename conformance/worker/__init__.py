"""The process in which the subject runs, and the handle that the suite holds on it."""
