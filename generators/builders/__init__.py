"""Building files of either format, valid or not, for any suite."""
