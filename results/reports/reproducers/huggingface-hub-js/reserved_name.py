"""A file with a tensor named `__metadata__` is accepted, with that entry as its metadata.

Run it in a folder where `npm install @huggingface/hub@2.17.11` has been run. Its requests are answered from
standard input, with no network.

Cases: st.meta.is-tensor

Prints:
    a tensor named __metadata__: want an error, got []
"""

import struct
import subprocess

SCRIPT = r"""
import { readFileSync } from "node:fs";
import { parseSafetensorsMetadata } from "@huggingface/hub";
const data = readFileSync(0);
async function fetch(url, options) {
  if (!String(url).endsWith("/main/a.safetensors")) return new Response(null, { status: 404 });
  const [first, last] = options.headers?.Range.match(/\d+/g).map(Number) ?? [0, data.length - 1];
  const headers = { "Content-Range": `bytes ${first}-${last}/${data.length}`, ETag: "local" };
  return new Response(data.subarray(first, last + 1), { status: 206, headers });
}
const options = { repo: "a/b", hubUrl: "http://hub.invalid", path: "a.safetensors", fetch };
const parsed = await parseSafetensorsMetadata(options);
const { __metadata__, ...tensors } = parsed.header;
console.log(JSON.stringify(Object.entries(tensors).map(([name, entry]) => [name, entry.dtype, entry.shape])));
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


ENTRY = '{"dtype":"F32","shape":[2],"data_offsets":[0,8]}'
# A header, and the bytes of data after it.
FILES = {
    "a tensor named __metadata__": (f'{{"__metadata__":{ENTRY}}}', 8),
}
for label, (text, size) in FILES.items():
    header = text.encode()
    print(f"{label}: want an error, got {load(struct.pack('<Q', len(header)) + header + bytes(size))}")
