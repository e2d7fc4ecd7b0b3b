import { isConflict } from "../../shared/kube/errors.ts";
import { backoffMs, type Clock, MINUTE, pause, SECOND } from "../../shared/util/clock.ts";
import type { Controller, Outcome } from "./controller.ts";

const FIRST_BACKOFF_MS = SECOND;
// A conflict only means that the cache was behind, so it is retried soon.
const FIRST_CONFLICT_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = MINUTE;

/** Names waiting to be reconciled: duplicates merge, and one name runs at a time. */
export class WorkQueue {
  readonly #waiting = new Set<string>();
  readonly #running = new Map<string, Promise<void>>();
  readonly #addedWhileRunning = new Set<string>();
  readonly #cancelDelay = new Map<string, () => void>();
  readonly #failures = new Map<string, number>();
  #term: AbortSignal | undefined;

  constructor(
    private readonly controller: Pick<Controller, "concurrency" | "restMs" | "reconcile">,
    private readonly clock: Clock,
  ) {}

  get depth(): number {
    return this.#waiting.size;
  }

  add(name: string): void {
    if (this.#running.has(name)) this.#addedWhileRunning.add(name);
    else this.#waiting.add(name);
    // Not at once: the informer that reported the change may still be calling its other handlers.
    queueMicrotask(() => this.#dispatch());
  }

  /** Works until `term` aborts and what was running has ended. Names keep collecting between terms. */
  async run(term: AbortSignal): Promise<void> {
    this.#term = term;
    this.#dispatch();
    if (!term.aborted) await new Promise((resolve) => term.addEventListener("abort", resolve, { once: true }));
    await Promise.all(this.#running.values());
  }

  #dispatch(): void {
    const term = this.#term;
    for (const name of this.#waiting) {
      if (!term || term.aborted || this.#running.size >= this.controller.concurrency) return;
      this.#waiting.delete(name);
      this.#cancelDelay.get(name)?.();
      this.#cancelDelay.delete(name);
      this.#running.set(
        name,
        this.#attempt(name, term).then((outcome) => this.#finish(name, outcome)),
      );
    }
  }

  async #attempt(name: string, term: AbortSignal): Promise<Outcome> {
    try {
      const outcome = await this.controller.reconcile(name, term);
      this.#failures.delete(name);
      if (this.controller.restMs) await pause(this.clock, this.controller.restMs(name), term);
      return outcome;
    } catch (error) {
      if (term.aborted) return { requeueAfterMs: 0 };
      const failures = (this.#failures.get(name) ?? 0) + 1;
      this.#failures.set(name, failures);
      const firstMs = isConflict(error) ? FIRST_CONFLICT_BACKOFF_MS : FIRST_BACKOFF_MS;
      return { requeueAfterMs: backoffMs(failures, firstMs, LONGEST_BACKOFF_MS) };
    }
  }

  #finish(name: string, { requeueAfterMs }: Outcome): void {
    this.#running.delete(name);
    if (this.#addedWhileRunning.delete(name)) this.#waiting.add(name);
    else if (requeueAfterMs !== undefined) this.#addAfter(name, requeueAfterMs);
    this.#dispatch();
  }

  #addAfter(name: string, delayMs: number): void {
    const cancel = this.clock.after(delayMs, () => this.add(name));
    this.#cancelDelay.set(name, cancel);
  }
}
