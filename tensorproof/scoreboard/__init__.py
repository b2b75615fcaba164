"""Reports, read back: compared with one another, made compact, and shown as Markdown or a page."""
