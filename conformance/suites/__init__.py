"""One folder for each row of `SUITES`. Its `checker` judges a case, and its `tasks` run in the worker."""
