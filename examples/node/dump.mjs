// @huggingface/gguf as a program that tensorproof can judge: node dump.mjs file|split PATH OUT_FOLDER
// An uncaught error makes Node exit with 1, which is a refusal.
import { closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GGMLQuantizationType, gguf, ggufAllShards } from "@huggingface/gguf";

const [mode, path, out] = process.argv.slice(2);
const options = { allowLocalFile: true };
const parts = mode === "split" ? (await ggufAllShards(path, options)).shards : [await gguf(path, options)];

// The library reads only the header. Small F32 tensors are fetched from where it says they lie.
function fetchData(part, info, name) {
  const size = 4n * info.shape.reduce((product, extent) => product * extent, 1n);
  if (mode === "split" || info.dtype !== GGMLQuantizationType.F32 || size > 2n ** 20n) return null;
  const [file, data] = [openSync(path), Buffer.alloc(Number(size))];
  readSync(file, data, 0, data.length, BigInt.asUintN(62, part.tensorDataOffset + info.offset));
  closeSync(file);
  writeFileSync(join(out, name), data);
  return name;
}

const tensors = parts.flatMap((part) =>
  part.tensorInfos.map((info, number) => {
    const dtype = GGMLQuantizationType[info.dtype] ?? info.dtype;
    const [file, byteorder] = [fetchData(part, info, `${number}.bin`), part.littleEndian ? "little" : "big"];
    return [info.name, { dtype, shape: info.shape.toReversed(), file, byteorder }];
  }),
);

// The library lists the header's own fields among the metadata, unless the file has keys of those names.
const isHeaderField = ([key, value]) =>
  (key === "version" && [1, 2, 3].includes(value)) || (/^(tensor|kv)_count$/.test(key) && typeof value === "bigint");
const metadata = Object.fromEntries(Object.entries(parts[0].metadata).filter((it) => !isHeaderField(it)));

function tagged(_, value) {
  if (typeof value === "bigint") return { $int: String(value) };
  if (Object.is(value, -0)) return { $float: "-0" };
  return typeof value === "number" && !Number.isFinite(value) ? { $float: String(value) } : value;
}

writeFileSync(join(out, "index.json"), JSON.stringify({ tensors: Object.fromEntries(tensors), metadata }, tagged));
