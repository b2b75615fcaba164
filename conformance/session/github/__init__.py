"""What a run tells GitHub Actions: annotations and a step summary."""
