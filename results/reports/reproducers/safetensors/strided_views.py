"""The NumPy front end saves the memory under a view as it lies, not the view's values.

There is no error; the torch front end gives one. Each view here stays inside its base array, so nothing
beyond that is read.

By design: its documentation asks for contiguous arrays.

Cases: writer.st.view.transposed* writer.st.view.permuted writer.st.view.column-major
Cases: writer.st.view.stepped* writer.st.view.offset/columns writer.st.view.reversed
Cases: writer.st.view.broadcast writer.st.tied/transposed

Prints:
    transposed: want [[0, 4], [1, 5]], got [[0, 1], [2, 3]]
    column-major: want [[0, 1], [4, 5]], got [[0, 4], [1, 5]]
    stepped: want [0, 2], got [0, 1]
    reversed: want [3, 2, 1, 0], got [3, 4, 5, 6]
    broadcast: want [[0, 1], [0, 1]], got [[0, 1], [2, 3]]
"""

import numpy as np
from safetensors.numpy import load, save

base = np.arange(12, dtype=np.int32).reshape(3, 4)
views = {
    "transposed": base[:2, :2].T,
    "column-major": np.asfortranarray(base[:2, :2]),
    "stepped": base[0, ::2],
    "reversed": base[0, ::-1],
    "broadcast": np.broadcast_to(base[0, :2], (2, 2)),
}
for label, view in views.items():
    print(f"{label}: want {view.tolist()}, got {load(save({'a': view}))['a'].tolist()}")
