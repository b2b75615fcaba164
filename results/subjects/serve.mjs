// The loop of a `serve:` loader. `load(hook, file)` returns the members of index.json, or throws to refuse.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

function tagged(_, value) {
  if (typeof value === "bigint") return { $int: String(value) };
  if (Object.is(value, -0)) return { $float: "-0" };
  // A large float is printed like an integer, and rounded.
  return typeof value === "number" && !(Math.abs(value) < 2 ** 53) ? { $float: String(value) } : value;
}

export async function serve(load) {
  for await (const line of createInterface({ input: process.stdin })) {
    const { hook, file, out } = JSON.parse(line);
    try {
      writeFileSync(join(out, "index.json"), JSON.stringify(await load(hook, file), tagged));
      console.log("tensorproof 0");
    } catch (error) {
      console.error(String(error));
      console.log("tensorproof 1");
    }
  }
}
