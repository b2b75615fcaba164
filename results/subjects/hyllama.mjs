// hyllama, which reads GGUF headers from a buffer. It is given the whole file, and no byte more.
import { readFileSync } from "node:fs";
import { ggufMetadata } from "hyllama";
import { serve } from "./serve.mjs";

await serve((_, path) => {
  const bytes = new Uint8Array(readFileSync(path));
  const { metadata, tensorInfos } = ggufMetadata(bytes.buffer);
  // The library lists two fields of the header among the metadata, unless the file has keys of those names.
  const header = { version: new DataView(bytes.buffer).getUint32(4, true), tensorCount: tensorInfos.length };
  return {
    tensors: tensorInfos.map((info) => ({
      name: info.name,
      dtype: info.type,
      shape: info.shape.toReversed(),
      relative_offset: info.offset,
    })),
    metadata: Object.entries(metadata).filter(([key, value]) => header[key] !== value),
  };
});
