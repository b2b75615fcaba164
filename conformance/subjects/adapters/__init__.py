"""The built-in adapters. Each only calls its library: it validates and repairs nothing."""
