"""The laws and measurements of whole optimizers. Only `hosted` imports torch, and only in the worker."""
