"""The record of a whole optimizer, and the update rules in float64."""
