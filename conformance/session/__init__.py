"""One run, without pytest: selection, confirmation, known failures, the summary and the report."""
