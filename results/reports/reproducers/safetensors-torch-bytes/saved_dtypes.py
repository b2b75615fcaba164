"""`safetensors.torch.load` refuses F8_E8M0 and F4, which `save` writes.

Cases: st.dtype.f8-e8m0 st.dtype.f4 st.value.special/f8-e8m0 st.value.special/f4

Prints:
    want a tensor of torch.float8_e8m0fnu, got KeyError('F8_E8M0')
    want a tensor of torch.float4_e2m1fn_x2, got KeyError('F4')
"""

import torch
from safetensors.torch import load, save

for dtype in (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2):
    data = save({"a": torch.zeros(4, dtype=torch.uint8).view(dtype)})
    try:
        load(data)
    except KeyError as error:
        print(f"want a tensor of {dtype}, got {error!r}")
