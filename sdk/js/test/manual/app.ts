// Stands in for the reader's own application in the manual's snippets.
import { tool } from "ai";
import { z } from "zod";

const items = ["teapot", "desk lamp", "wool socks", "atlas", "bicycle bell", "frying pan", "umbrella", "chess set"];

export function searchOrders({ query }: { query: string }): string {
  const item = items[Number(/^order (\d)$/.exec(query)?.[1])];
  return item ? `${query}: one ${item}, shipped` : "No orders found.";
}

export const tools = { search: tool({ inputSchema: z.object({ query: z.string() }), execute: searchOrders }) };

export interface Message {
  role: "user" | "assistant" | "tool";
  content: unknown;
}

export type AskModel = (
  messages: Message[],
  signal: AbortSignal,
) => Promise<{ text: string; calls: { query: string }[]; inputTokens: number; outputTokens: number }>;
