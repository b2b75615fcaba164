"""A safetensors header that is not UTF-8 is accepted, with U+FFFD in the tensor's name.

Run it in a folder where `npm install @huggingface/hub@2.17.11` has been run. Its requests are answered from
standard input, with no network.

Cases: st.json.bad-utf8

Prints:
    the byte ff as a name: want an error, got U+fffd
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
console.log(Object.keys(parsed.header)[0].codePointAt(0).toString(16));
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


header = b'{"\xff":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}'
print(
    f"the byte ff as a name: want an error, got U+{load(struct.pack('<Q', len(header)) + header + bytes(8))}"
)
