"""Reading and writing GGUF, as one file or as a split set."""
