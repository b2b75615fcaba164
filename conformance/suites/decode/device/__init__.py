"""What only a GPU can get wrong."""
