import type { Instructions, ModelMessage, ToolResultPart } from "ai";
import { cutText } from "../cut.ts";
import { asText, toJson } from "../json.ts";
import { withNotices } from "../tool.ts";

type Output = ToolResultPart["output"];

const TRIMMED_BYTES = 400;

export function textOf(content: string | readonly { type: string; text?: string }[]): string {
  return typeof content === "string"
    ? content
    : content.flatMap((part) => (part.type === "text" && part.text) || []).join("\n");
}

export function resultsOf(message: ModelMessage | undefined): ToolResultPart[] {
  return message?.role === "tool" ? message.content.filter((part) => part.type === "tool-result") : [];
}

export function withSentence(instructions: Instructions | undefined, sentence: string): Instructions {
  if (instructions === undefined) return sentence;
  if (typeof instructions === "string") return `${instructions}\n\n${sentence}`;
  return [instructions, { role: "system" as const, content: sentence }].flat();
}

/** The messages are the caller's, and are never changed in place. */
function replaceOutputs(messages: ModelMessage[], outputs: Map<unknown, Output>): ModelMessage[] {
  return messages.map((message) =>
    message.role === "tool"
      ? {
          ...message,
          content: message.content.map((part) => (outputs.has(part) ? { ...part, output: outputs.get(part)! } : part)),
        }
      : message,
  );
}

export function withUserNotices(messages: ModelMessage[], notices: string[]): ModelMessage[] {
  return [...messages, { role: "user", content: `[unloop] ${notices.join("\n")}` }];
}

/** Joins the notices to the last tool result, or adds them as a message where the context ends otherwise. */
export function withResultNotices(messages: ModelMessage[], notices: string[]): ModelMessage[] {
  const last = resultsOf(messages.at(-1)).at(-1);
  const output = last?.output;
  if (!output || output.type === "execution-denied") return withUserNotices(messages, notices);
  if (output.type === "content") {
    const value = [...output.value, { type: "text" as const, text: `[unloop] ${notices.join("\n")}` }];
    return replaceOutputs(messages, new Map([[last, { ...output, value }]]));
  }
  return replaceOutputs(
    messages,
    new Map([[last, { ...output, value: withNotices(output.value, notices) } as Output]]),
  );
}

/** Cuts all but the latest tool results to their head and tail. Returns undefined when there is nothing to cut. */
export function trimmed(messages: ModelMessage[], keep: number): ModelMessage[] | undefined {
  const results = messages.flatMap(resultsOf);
  const outputs = new Map<unknown, Output>();
  for (const part of results.slice(0, Math.max(results.length - keep, 0))) {
    const text = "value" in part.output ? asText(toJson(part.output.value) ?? null) : "";
    const value = cutText(text, TRIMMED_BYTES);
    if (value !== text)
      outputs.set(part, { type: part.output.type.startsWith("error") ? "error-text" : "text", value });
  }
  return outputs.size > 0 ? replaceOutputs(messages, outputs) : undefined;
}
