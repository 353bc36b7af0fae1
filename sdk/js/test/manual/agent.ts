import { type LanguageModel, ToolLoopAgent } from "ai";
import type { Unloop } from "unloop";
import { exitTools, guard } from "unloop/ai";
import { tools } from "./app.ts";

export function answer(unloop: Unloop, model: LanguageModel, conversation: string, prompt: string) {
  const agent = new ToolLoopAgent({ model, instructions: "You look up orders.", tools: { ...tools, ...exitTools } });
  return guard(unloop, agent, {
    task: conversation,
    budget: { steps: 12 },
    budgetSentence: true,
    tools: { search: { timeoutMs: 10_000, retries: 2, maxResultBytes: 8000 } },
  }).stream({ prompt });
}
