"""What all suites are made of: `Hook`, `Checker` and seeded searches."""
