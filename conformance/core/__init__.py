"""What every other part speaks in: the contract, results and replies."""
