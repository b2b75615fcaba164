"""Programs in other languages as adapters."""
