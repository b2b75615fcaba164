"""The device cases."""
