"""Files for other projects: the corpus and small models."""
