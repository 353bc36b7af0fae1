import { RefusedError } from "./errors.ts";
import type { Monitor } from "./monitor.ts";
import type { Answer, Transport } from "./transport.ts";
import { backoff, rest } from "./waiting.ts";
import type { RunRef } from "./wire.ts";

/** Shared by a client's runs. Past it, new events are dropped. */
const MAX_QUEUED_BYTES = 32 << 20;
const MAX_BATCH = 16;
const MIN_SEND_TIMEOUT_MS = 5000;

export interface Parcel {
  /** The event's JSON, without its seq. */
  json: string;
  counted: boolean;
  /** Given when it is first sent, since a run that goes on from another process must hear where to count from. */
  seq?: number;
  /** Whether anyone still waits for its verdict. */
  awaited: boolean;
  fail(cause: unknown): void;
}

export interface Sender {
  readonly ref: RunRef;
  /** Settles when events can be numbered. */
  readonly ready: Promise<unknown>;
  nextSeq(): number | undefined;
  answered(last: Parcel, answer: Answer): Promise<void>;
  dropped(events: number, cause: unknown): void;
}

/** Sends one run's events in order, and again after a failure: the detector knows a resend. */
export class Outbox {
  readonly #sender: Sender;
  readonly #transport: Transport;
  readonly #monitor: Monitor;
  readonly #deadlineMs: number;
  #queue: Parcel[] = [];
  #draining: Promise<void> | undefined;
  #hurry = new AbortController();
  #sendingSince = Infinity;
  #abandoned: Error | undefined;

  constructor(sender: Sender, transport: Transport, monitor: Monitor, deadlineMs: number) {
    this.#sender = sender;
    this.#transport = transport;
    this.#monitor = monitor;
    this.#deadlineMs = deadlineMs;
  }

  /** Settles when nothing is left to send. */
  get drained(): Promise<void> {
    return this.#draining ?? Promise.resolve();
  }

  /** True while a request is so late that waiting behind it would be in vain. */
  get stuck(): boolean {
    return performance.now() - this.#sendingSince >= this.#deadlineMs;
  }

  add(parcel: Parcel): void {
    if (this.#abandoned || this.#monitor.queuedBytes + parcel.json.length > MAX_QUEUED_BYTES) {
      this.#drop([parcel], this.#abandoned ?? new Error("32 MiB of events are already waiting for the detector"));
      return;
    }
    this.#queue.push(parcel);
    this.#monitor.queuedBytes += parcel.json.length;
    if (parcel.awaited) this.#hurry.abort();
    this.#draining ??= this.#drain();
  }

  /** Drops what is left, and all that comes later. */
  abandon(cause: Error): void {
    this.#abandoned = cause;
    this.#drop(this.#take(Infinity), cause);
    this.#hurry.abort();
  }

  async #drain(): Promise<void> {
    await this.#sender.ready;
    for (let failures = 0; this.#queue.length > 0;) {
      // A batch is answered for its last event only.
      const size = this.#queue.slice(0, MAX_BATCH).findIndex((parcel) => parcel.awaited) + 1 || MAX_BATCH;
      const batch = this.#queue.slice(0, size);
      try {
        await this.#send(batch);
        failures = 0;
      } catch (error) {
        if (error instanceof RefusedError) {
          this.#drop(this.#take(batch.length), error);
          continue;
        }
        if (this.#abandoned) break;
        this.#monitor.warn("cannot reach the detector; events are queued", this.#sender.ref, error);
        for (const parcel of this.#queue) parcel.fail(error);
        this.#hurry = new AbortController();
        await rest(backoff(100, 5000, failures++), this.#hurry.signal);
      }
    }
    this.#draining = undefined;
  }

  async #send(batch: Parcel[]): Promise<void> {
    const lines = batch.map((parcel) => {
      if (parcel.counted) parcel.seq ??= this.#sender.nextSeq();
      return parcel.seq ? `{"seq":${parcel.seq},${parcel.json.slice(1)}` : parcel.json;
    });
    this.#sendingSince = performance.now();
    const answer = await this.#transport
      .send(this.#sender.ref, lines, Math.max(this.#deadlineMs, MIN_SEND_TIMEOUT_MS))
      .finally(() => (this.#sendingSince = Infinity));
    for (const { index, error } of answer.rejected ?? [])
      this.#drop(batch.slice(index, index + 1), new RefusedError(error));
    await this.#sender.answered(batch.at(-1)!, answer);
    this.#take(batch.length);
  }

  #take(count: number): Parcel[] {
    const parcels = this.#queue.splice(0, count);
    for (const parcel of parcels) this.#monitor.queuedBytes -= parcel.json.length;
    return parcels;
  }

  #drop(parcels: Parcel[], cause: unknown): void {
    if (parcels.length > 0) this.#sender.dropped(parcels.length, cause);
    for (const parcel of parcels) parcel.fail(cause);
  }
}
