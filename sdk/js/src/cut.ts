import { createHash } from "node:crypto";
import { asText, canonical, isObject, letters } from "./json.ts";
import type { Event, Json } from "./wire.ts";

export const LIMIT = 64 * 1024;
export const LAST_RESORT_LIMIT = 4096;
export const MAX_DEPTH = 190;
const MAX_EVENT_BYTES = 512 * 1024;
/** Room for the names, seq and time that are added later. */
const ENVELOPE_BYTES = 4096;

function digest(bytes: Buffer): string {
  return letters(createHash("sha256").update(bytes).digest().subarray(0, 16));
}

/** Keeps a quarter of the limit from each end. The marker keeps different texts different. */
export function cutText(text: string, limit: number): string {
  if (Buffer.byteLength(text) <= limit) return text;
  const bytes = Buffer.from(text);
  const splitsCharacter = (at: number) => ((bytes[at] ?? 0) & 0xc0) === 0x80;
  let head = limit >> 2;
  let tail = bytes.length - head;
  while (splitsCharacter(head)) head--;
  while (splitsCharacter(tail)) tail++;
  const marker = `\n[cut from ${bytes.length} bytes, digest ${digest(bytes)}]\n`;
  return bytes.toString("utf8", 0, head) + marker + bytes.toString("utf8", tail);
}

export function cutResult(
  result: Json,
  limit: number,
): Pick<Event, "result_bytes" | "result_digest"> & { result: Json } {
  const text = asText(result);
  if (Buffer.byteLength(text) <= limit) return { result };
  const bytes = Buffer.from(text);
  return { result: cutText(text, limit), result_bytes: bytes.length, result_digest: digest(bytes) };
}

/** Cuts the strings first, so that the arguments' shape and short members stay readable. */
export function cutArgs(args: Json, limit: number): Json {
  const fits = (value: Json) => Buffer.byteLength(JSON.stringify(value)) <= limit;
  if (fits(args)) return args;
  const shorter = JSON.parse(JSON.stringify(args), (_name, value: unknown) =>
    typeof value === "string" ? cutText(value, limit >> 2) : value,
  ) as Json;
  return fits(shorter) ? shorter : cutText(canonical(args), limit);
}

function deeperThan(value: Json, depth: number): boolean {
  if (!Array.isArray(value) && !isObject(value)) return false;
  return depth === 0 || Object.values(value).some((member) => deeperThan(member, depth - 1));
}

/** Turns a value that is nested too deep into its JSON text. */
export function shallow(value: Json): Json {
  return deeperThan(value, MAX_DEPTH) ? JSON.stringify(value) : value;
}

function cutTo(event: Event, limit: number): Event {
  const { text, next_action_hint: hint, args, result } = event;
  return {
    ...event,
    text: text && cutText(text, limit),
    next_action_hint: hint && cutText(hint, limit),
    args: args === undefined ? args : cutArgs(shallow(args), limit),
    ...(result !== undefined && cutResult(shallow(result), limit)),
  };
}

/** Brings an event within the protocol's limits. */
export function cutEvent(event: Event): Event {
  const cut = cutTo(event, LIMIT);
  return Buffer.byteLength(JSON.stringify(cut)) + ENVELOPE_BYTES > MAX_EVENT_BYTES
    ? cutTo(event, LAST_RESORT_LIMIT)
    : cut;
}
