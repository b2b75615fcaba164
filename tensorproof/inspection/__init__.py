"""Looking inside real files: `inspect` and `validate`."""
