// An agent that loops, run with the installed package.
import assert from "node:assert/strict";
import { KilledError, Unloop, wrapTool } from "unloop";

const search = wrapTool("search", () => "No orders found.");
const work = new Unloop({ agent: "node", deadlineMs: 30_000 }).run(async () => {
  for (let i = 0; i < 30; i++) await search("kettle");
});
await assert.rejects(work, KilledError);
