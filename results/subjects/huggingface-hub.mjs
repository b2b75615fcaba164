// The safetensors header parser of @huggingface/hub. Its requests are answered from a folder, with no network.
import { openAsBlob, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { parseSafetensorsMetadata } from "@huggingface/hub";
import { serve } from "./serve.mjs";

// What a hub with these files answers to /OWNER/NAME/resolve/main/PATH, and to `raw` in place of `resolve`.
const fetchFrom = (folder) => async (url, options) => {
  const name = new URL(url).pathname.match(/^\/local\/model\/(?:resolve|raw)\/main\/(.+)/)?.[1];
  const path = name && join(folder, decodeURIComponent(name));
  if (!path || !statSync(path, { throwIfNoEntry: false })?.isFile()) {
    return new Response(null, { status: 404, headers: { "X-Error-Code": "EntryNotFound" } });
  }
  const file = await openAsBlob(path);
  const range = options?.headers?.Range?.match(/(\d+)-(\d+)/);
  if (!range) return new Response(file);
  const [first, last] = [Number(range[1]), Math.min(Number(range[2]), file.size - 1)];
  if (first > last) return new Response(null, { status: 416 });
  const headers = { "Content-Range": `bytes ${first}-${last}/${file.size}`, ETag: '"local"' };
  return new Response(file.slice(first, last + 1), { status: 206, headers });
};

const tensorsOf = ({ __metadata__, ...entries }) =>
  Object.entries(entries).map(([name, { dtype, shape, data_offsets }]) => ({
    name,
    dtype,
    shape,
    relative_offset: data_offsets[0],
  }));

await serve(async (hook, file) => {
  const [folder, path] = hook === "load_safetensors_dir" ? [file] : [dirname(file), basename(file)];
  const options = { repo: "local/model", hubUrl: "http://hub.invalid", fetch: fetchFrom(folder), path };
  const parsed = await parseSafetensorsMetadata(options);
  if (parsed.sharded) return { tensors: Object.values(parsed.headers).flatMap(tensorsOf) };
  return { tensors: tensorsOf(parsed.header), metadata: parsed.header.__metadata__ ?? null };
});
