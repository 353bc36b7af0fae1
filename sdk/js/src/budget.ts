import type { Budget } from "./wire.ts";

const KINDS = ["steps", "tokens", "costUsd", "seconds"] as const;
const NEARLY_SPENT = 0.8;

function count(amount: number, unit: string): string {
  const whole = Math.floor(amount);
  return `${whole.toLocaleString("en-US")} ${unit}${whole === 1 ? "" : "s"}`;
}

export function spell(kind: keyof Budget, amount: number): string {
  switch (kind) {
    case "steps":
      return count(amount, "tool call");
    case "tokens":
      return count(amount, "token");
    case "costUsd":
      return "$" + amount.toFixed(2);
    case "seconds":
      if (amount >= 7200) return count(amount / 3600, "hour");
      return amount >= 120 ? count(amount / 60, "minute") : count(amount, "second");
  }
}

export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const joined: Budget = {};
  for (const kind of KINDS) {
    const limit = Math.min(...budgets.map((budget) => budget?.[kind] || Infinity));
    if (limit < Infinity) joined[kind] = limit;
  }
  return joined;
}

export function sentence(budget: Budget): string {
  const limits = KINDS.flatMap((kind) => (budget[kind] ? spell(kind, budget[kind]) : []));
  const last = limits.pop();
  if (!last) return "";
  return (
    `Your budget for this task is ${limits.length > 0 ? limits.join(", ") + " and " : ""}${last}. ` +
    "If you cannot finish within it, stop and say what is missing. Do not repeat a call that has already given its answer."
  );
}

export function reminder(budget: Budget, used: Budget): string {
  for (const kind of KINDS) {
    const [limit, spent] = [budget[kind], used[kind] ?? 0];
    if (limit && spent / limit >= NEARLY_SPENT) {
      const left = spell(kind, Math.max(limit - spent, 0));
      return `Your budget is nearly spent, with ${left} left. Finish now with what you have, or say what is missing.`;
    }
  }
  return "";
}

/** The detector would refuse every event that came with a part of a step, or with no end to its number. */
export function checkBudget(budget: Budget): Budget {
  const usable: Budget = {};
  for (const kind of KINDS) {
    const limit = budget[kind] ?? 0;
    if (!(limit >= 0)) throw new RangeError(`unloop: a budget's ${kind} must be 0 or more, not ${limit}`);
    if (limit > 0 && limit <= Number.MAX_SAFE_INTEGER)
      usable[kind] = kind === "steps" || kind === "tokens" ? Math.ceil(limit) : limit;
  }
  return usable;
}
