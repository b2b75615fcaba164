"""The packed cases."""
