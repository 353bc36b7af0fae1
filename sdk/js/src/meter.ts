import { reminder, spell, tightest } from "./budget.ts";
import { KilledError } from "./errors.ts";
import type { Budget } from "./wire.ts";

export type Caps = Pick<Budget, "steps" | "tokens">;

/** These hold while failing open, when nothing else is known. */
const FALLBACK_CAPS: Caps = { steps: 1000, tokens: 50_000_000 };

/** Holds what a run has spent in this process against its budget and its local caps. */
export class Meter {
  readonly used = { steps: 0, tokens: 0, costUsd: 0 };
  readonly #began = performance.now();
  readonly #caps: Caps;
  readonly #budgets: () => (Budget | undefined)[];
  #reminded = false;

  constructor(caps: Caps, budgets: () => (Budget | undefined)[]) {
    this.#caps = caps;
    this.#budgets = budgets;
  }

  get limits(): Budget {
    return tightest(this.#caps, ...this.#budgets());
  }

  /** Gives the reminder once, when the budget is nearly spent. */
  takeReminder(): string[] {
    const seconds = (performance.now() - this.#began) / 1000;
    const due = this.#reminded ? "" : reminder(this.limits, { ...this.used, seconds });
    this.#reminded ||= due !== "";
    return due ? [due] : [];
  }

  /** Gives the kill that is due, if the run is past a cap or would be after this many more steps. */
  overrun(nextSteps: number, failingOpen: boolean): KilledError | undefined {
    const fallback: Caps = failingOpen ? { ...FALLBACK_CAPS, ...this.limits } : {};
    const spent = { ...this.used, steps: this.used.steps + nextSteps };
    for (const kind of ["steps", "tokens"] as const) {
      const cap = this.#caps[kind] || fallback[kind];
      if (cap && spent[kind] > cap) {
        return new KilledError({
          reason: `max_${kind}`,
          message: `The run has reached its local cap of ${spell(kind, cap)}.`,
        });
      }
    }
    return undefined;
  }
}
