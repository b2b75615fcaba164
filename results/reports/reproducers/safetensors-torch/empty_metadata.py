"""Saving no tensors with an empty map as metadata gives a header that is not JSON.

Same as: safetensors/empty_metadata.py

Cases: writer.st.meta.no-tensors/empty

Prints:
    want {"__metadata__":{}}, got {},"__metadata__":{}}
"""

from safetensors.torch import save

header = save({}, metadata={})[8:].decode().strip()
print("want", '{"__metadata__":{}},', "got", header)
