"""Every dtype: its record, and its exact decoding and encoding."""
