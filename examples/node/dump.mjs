// @huggingface/gguf as a program that tensorproof can judge: node dump.mjs file|split PATH OUT_FOLDER
// Without the words in capitals it is a server, and reads them from a line of JSON for each call.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { gguf, ggufAllShards } from "@huggingface/gguf";

const options = { allowLocalFile: true };

// The library lists the header's own fields among the metadata, unless the file has keys of those names.
const isHeaderField = ([key, value]) =>
  (key === "version" && [1, 2, 3].includes(value)) || (/^(tensor|kv)_count$/.test(key) && typeof value === "bigint");

function tagged(_, value) {
  if (typeof value === "bigint") return { $int: String(value) };
  if (Object.is(value, -0)) return { $float: "-0" };
  // A large float is printed like an integer, and rounded.
  return typeof value === "number" && !(Math.abs(value) < 2 ** 53) ? { $float: String(value) } : value;
}

// Returns the seconds that the library took.
async function dump(isSplit, path, out) {
  const start = performance.now();
  const parts = isSplit ? (await ggufAllShards(path, options)).shards : [await gguf(path, options)];
  const seconds = (performance.now() - start) / 1000;

  // A list, since an object would hide a repeated name.
  const tensors = parts.flatMap((part) =>
    part.tensorInfos.map((info) => ({
      name: info.name,
      dtype: info.dtype,
      shape: info.shape.toReversed(),
      offset: part.tensorDataOffset + info.offset,
      relative_offset: info.offset,
    })),
  );
  const metadata = Object.fromEntries(Object.entries(parts[0].metadata).filter((entry) => !isHeaderField(entry)));
  writeFileSync(join(out, "index.json"), JSON.stringify({ tensors, metadata }, tagged));
  return seconds;
}

async function serve() {
  for await (const line of createInterface({ input: process.stdin })) {
    const { hook, file, out } = JSON.parse(line);
    try {
      console.log(`tensorproof 0 ${await dump(hook === "load_gguf_split", file, out)}`);
    } catch (error) {
      console.error(String(error));
      console.log("tensorproof 1");
    }
  }
}

// In a single call, an uncaught error makes Node exit with 1, which is a refusal.
const [mode, path, out] = process.argv.slice(2);
await (path === undefined ? serve() : dump(mode === "split", path, out));
