"""Benchmarks. The worker times the subject, and pytest-benchmark gets the rounds."""
