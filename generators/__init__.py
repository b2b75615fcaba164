"""What to try: file builders, the case catalogue and Hypothesis strategies."""

__all__: list[str] = []
