import { type LanguageModel, generateText, isStepCount } from "ai";
import { KilledError, Unloop } from "unloop";
import { guard } from "unloop/ai";
import { tools } from "./app.ts";

const generate = guard(new Unloop({ agent: "support" }), generateText);

export async function answer(model: LanguageModel, prompt: string) {
  try {
    return (await generate({ model, tools, prompt, stopWhen: isStepCount(100) })).text;
  } catch (error) {
    if (error instanceof KilledError) return `Stopped: ${error.reason}`;
    throw error;
  }
}
