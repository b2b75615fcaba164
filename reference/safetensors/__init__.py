"""Reading and writing safetensors, as one file or as shards."""
