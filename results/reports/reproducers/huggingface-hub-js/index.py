"""An index without a `weight_map`, or with a number for a shard's name, is accepted.

Run it in a folder where `npm install @huggingface/hub@2.17.11` has been run. Its requests are answered from
standard input, with no network.

Cases: shard.no-weight-map shard.map-value-number

Prints:
    no weight_map: want an error, got 0 shards
    a number: want an error, got 0 shards
"""

import subprocess

SCRIPT = r"""
import { readFileSync } from "node:fs";
import { parseSafetensorsMetadata } from "@huggingface/hub";
const data = readFileSync(0);
async function fetch(url, options) {
  if (!String(url).endsWith("/main/a.safetensors.index.json")) return new Response(null, { status: 404 });
  const [first, last] = options.headers?.Range.match(/\d+/g).map(Number) ?? [0, data.length - 1];
  const headers = { "Content-Range": `bytes ${first}-${last}/${data.length}`, ETag: "local" };
  return new Response(data.subarray(first, last + 1), { status: 206, headers });
}
const options = { repo: "a/b", hubUrl: "http://hub.invalid", path: "a.safetensors.index.json", fetch };
const parsed = await parseSafetensorsMetadata(options);
console.log(`${Object.keys(parsed.headers).length} shards`);
"""


def load(data):
    command = ["node", "--input-type=module", "-e", SCRIPT]
    return subprocess.check_output(command, input=data, timeout=60).decode().strip()


for label, index in {"no weight_map": b'{"metadata":{}}', "a number": b'{"weight_map":{"a":1}}'}.items():
    print(f"{label}: want an error, got {load(index)}")
