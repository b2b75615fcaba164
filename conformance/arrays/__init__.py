"""Reading any library's arrays, and making guarded ones, on the host or on a GPU."""
