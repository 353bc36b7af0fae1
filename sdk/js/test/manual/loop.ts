import { Unloop, wrapTool } from "unloop";
import { type AskModel, type Message, searchOrders } from "./app.ts";

const unloop = new Unloop({ agent: "support" });
const search = wrapTool("search_orders", searchOrders);

export function answer(askModel: AskModel, question: string) {
  return unloop.run(async (run) => {
    const messages: Message[] = [{ role: "user", content: question }];
    run.user(question);
    for (;;) {
      await run.proceed();
      const response = await askModel(messages, run.signal);
      run.responded({ ...response, calls: response.calls.length });
      if (response.calls.length === 0) return response.text;
      messages.push({ role: "assistant", content: response });
      for (const args of response.calls) messages.push({ role: "tool", content: await search(args) });
    }
  });
}
