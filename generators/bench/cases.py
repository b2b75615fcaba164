"""The bench cases."""
