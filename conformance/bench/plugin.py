"""The part of the suite's pytest run that benchmarks."""
