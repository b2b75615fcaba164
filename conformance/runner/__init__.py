"""The suite as a pytest run."""
