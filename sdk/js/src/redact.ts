import { createHmac } from "node:crypto";
import { canonical, isObject, letters } from "./json.ts";
import type { Event, Json } from "./wire.ts";

/** What to hide before an event leaves the process. Equal values stay equal, and different ones different. */
export interface Redaction {
  /** Member names in arguments and results, at any depth and in any letter case. */
  fields?: readonly string[];
  /** The first group that matches is hidden, or else the whole match. */
  patterns?: readonly (RegExp | string)[];
  /** Hides the built-in credential names and key shapes too. Default: true. */
  secrets?: boolean;
  /** Keeps a reader of the placeholders from testing guesses. Default: UNLOOP_REDACT_KEY. */
  key?: string;
}

/** These match the end of a name. */
export const SECRET_NAMES: readonly string[] = [
  "password",
  "passwd",
  "passphrase",
  "secret",
  "apikey",
  "secretkey",
  "privatekey",
  "accesskey",
  "accesstoken",
  "refreshtoken",
  "authtoken",
  "sessiontoken",
  "apitoken",
  "authorization",
  "cookie",
];

// Spaces are spelled out, since \s is wider here than in the detector.
const SECRET_SHAPES = [
  /-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/= \t\n\f\r\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?/,
  /\bsk-[\w-]{20,}/,
  /\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}/,
  /\bgh[pousr]_[A-Za-z0-9]{30,}/,
  /\bgithub_pat_\w{30,}/,
  /\bglpat-[\w-]{20,}/,
  /\bxox[abeprs]-[A-Za-z0-9-]{10,}/,
  /\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/,
  /\bAIza[\w-]{35}/,
  // The second branch steps over a stretch that is no token, which would otherwise be searched again from each eyJ in it.
  /\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|\beyJ[\w-]*()/,
  /\bBearer ([\w.~+/=-]{16,})/,
  /:\/\/[^ \t\n\f\r:/@]*:([^ \t\n\f\r/@]+)@/,
];

function bracketed(depth: number): string {
  const flat = /[^"'\\{}[\]]|\\[^\n]|"(?:[^"\\\n]|\\[^\n])*"|'[^'\n]*'/.source;
  return `[{[](?:${depth > 1 ? `${flat}|${bracketed(depth - 1)}` : flat})*[}\\]]`;
}

// Quoted, in escaped quotes, in brackets, or a word. Brackets that do not close hide the rest of the line.
const VALUES = [
  /"((?:[^"\\\n]|\\[^\n])*)"|'([^'\n]*)'/.source,
  /\\+"((?:[^"\\\n]|\\+[^"\\\n])*)/.source,
  `(${bracketed(4)}|[{[][^\\n]*)`,
  /((?:bearer |basic )?[^ \t\n\f\r"'&,;=(){}[\]][^ \t\n\f\r"'&,;(){}[\]]*)/.source,
];
const ASSIGNMENT = String.raw`(?:\\*["'])?[ \t]*[:=][ \t]*(?:${VALUES.join("|")})`;

const PLACEHOLDER = /(redacted_[a-p]{16})/;

function compared(name: string): string {
  return name.replace(/[_ -]/g, "").toLowerCase();
}

function inAnySpelling(name: string): string {
  return Array.from(name, (character) => character.replace(/[\\^$.*+?()[\]{}|]/, "\\$&")).join("[_-]?");
}

function searching(pattern: RegExp | string): RegExp {
  const flags = typeof pattern === "string" ? "" : pattern.flags.replace(/[dgy]/g, "");
  return new RegExp(pattern, flags + "dg");
}

export class Redactor {
  readonly #key: string;
  readonly #fields: string[];
  readonly #endings: readonly string[];
  readonly #patterns: RegExp[];

  constructor({
    fields = [],
    patterns = [],
    secrets = true,
    key = process.env.UNLOOP_REDACT_KEY ?? "",
  }: Redaction = {}) {
    this.#key = key;
    this.#fields = fields.map(compared);
    if (this.#fields.includes("")) throw new RangeError("unloop: a field to redact needs a name");
    this.#endings = secrets ? SECRET_NAMES : [];
    const names = [...this.#fields.map((name) => "\\b" + inAnySpelling(name)), ...this.#endings.map(inAnySpelling)];
    const assignments = names.length > 0 ? [new RegExp(`(?:${names.join("|")})${ASSIGNMENT}`, "i")] : [];
    this.#patterns = [...assignments, ...(secrets ? SECRET_SHAPES : []), ...patterns].map(searching);
  }

  event(event: Event): Event {
    const { text, next_action_hint: hint, args, result } = event;
    return {
      ...event,
      text: text && this.text(text),
      next_action_hint: hint && this.text(hint),
      args: args === undefined ? args : this.json(args),
      result: result === undefined ? result : this.json(result),
    };
  }

  json(value: Json): Json {
    if (typeof value === "string") return this.text(value);
    if (typeof value === "number") {
      const redacted = this.text(String(value));
      return redacted === String(value) ? value : redacted;
    }
    if (Array.isArray(value)) return value.map((element) => this.json(element));
    if (!isObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([name, member]) => [
        this.text(name),
        this.#hides(name) ? this.#whole(member) : this.json(member),
      ]),
    );
  }

  text(text: string): string {
    for (const pattern of this.#patterns) {
      // Splitting puts the placeholders at the odd places.
      const pieces = text.includes("redacted_") ? text.split(PLACEHOLDER) : [text];
      text = pieces.map((piece, place) => (place % 2 ? piece : this.#replace(piece, pattern))).join("");
    }
    return text;
  }

  #replace(text: string, pattern: RegExp): string {
    if (text.search(pattern) < 0) return text;
    let redacted = "";
    let kept = 0;
    for (const match of text.matchAll(pattern)) {
      const [whole, ...groups] = match.indices ?? [];
      const [start, end] = groups.find(Boolean) ?? whole ?? [0, 0];
      if (start === end || start < kept) continue;
      redacted += text.slice(kept, start) + this.#placeholder(text.slice(start, end));
      kept = end;
    }
    return redacted + text.slice(kept);
  }

  #hides(name: string): boolean {
    name = compared(name);
    return this.#fields.includes(name) || this.#endings.some((ending) => name.endsWith(ending));
  }

  #whole(value: Json): Json {
    if (value === null || typeof value === "boolean" || value === "") return value;
    if (typeof value !== "string") return this.#placeholder("\0" + canonical(value));
    return PLACEHOLDER.exec(value)?.[0] === value ? value : this.#placeholder(value);
  }

  #placeholder(secret: string): string {
    return "redacted_" + letters(createHmac("sha256", this.#key).update(secret).digest().subarray(0, 8));
  }
}
