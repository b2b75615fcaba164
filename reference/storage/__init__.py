"""What both formats need of files: maps, streams, atomic writes and models in parts."""
