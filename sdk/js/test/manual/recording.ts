import { Recording, wrapTool } from "unloop";

export async function recordedSearch(path: string) {
  const recording = await Recording.load(path);
  return wrapTool("search_orders", recording.tool("search_orders"));
}
