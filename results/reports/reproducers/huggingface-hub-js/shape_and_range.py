"""A safetensors shape that does not fit its range of bytes is accepted.

Run it in a folder where `npm install @huggingface/hub@2.17.11` has been run. Its requests are answered from
standard input, with no network.

By design: a comment in its source allows for padding, which the format does not have.

Cases: st.shape.too-* st.shape.scalar-no-bytes st.shape.empty-with-bytes st.property.damaged

Prints:
    3 floats in 8 bytes: want an error, got [["a","F32",[3]]]
    1 float in 8 bytes: want an error, got [["a","F32",[1]]]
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


# A header, and the bytes of data after it.
FILES = {
    "3 floats in 8 bytes": ('{"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}}', 8),
    "1 float in 8 bytes": ('{"a":{"dtype":"F32","shape":[1],"data_offsets":[0,8]}}', 8),
}
for label, (text, size) in FILES.items():
    header = text.encode()
    print(f"{label}: want an error, got {load(struct.pack('<Q', len(header)) + header + bytes(size))}")
