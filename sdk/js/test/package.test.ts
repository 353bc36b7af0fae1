import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

interface Manifest {
  [field: string]: unknown;
  scripts: Record<string, string>;
  devDependencies: Record<string, string>;
}

const read = (path: string) => readFileSync(new URL(path, import.meta.url), "utf8");

test("the manifest that git installs use says what the SDK's own does", () => {
  const own = JSON.parse(read("../package.json")) as Manifest;
  const root = JSON.parse(read("../../../package.json").replaceAll("sdk/js/", "")) as Manifest;
  const shared = Object.keys(own).filter((field) => !["scripts", "devDependencies", "prettier"].includes(field));
  for (const field of shared) assert.deepEqual(root[field], own[field], field);
  assert.equal(root.scripts.prepare, own.scripts.prepare);
  assert.ok(own.scripts.prepare?.includes(`typescript@${own.devDependencies.typescript} `));
});
