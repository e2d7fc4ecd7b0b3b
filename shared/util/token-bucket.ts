import { type Clock, SECOND } from "./clock.ts";

/** Lets `burst` calls through at once and `perSecond` after that, in order of arrival. */
export class TokenBucket {
  /** Below zero when callers are waiting: each has already reserved its token. */
  #tokens: number;
  #countedAt: number;

  constructor(
    private readonly perSecond: number,
    private readonly burst: number,
    private readonly clock: Clock,
  ) {
    this.#tokens = burst;
    this.#countedAt = clock.now();
  }

  async take(signal?: AbortSignal): Promise<void> {
    this.atMost(this.burst);
    this.#tokens--;
    if (this.#tokens < 0) await this.clock.sleep((-this.#tokens / this.perSecond) * SECOND, signal);
  }

  /** For a call that is better dropped than delayed. */
  tryTake(): boolean {
    this.atMost(this.burst);
    if (this.#tokens < 1) return false;
    this.#tokens--;
    return true;
  }

  /** Follows a server that says how many tokens are really left. */
  atMost(tokens: number): void {
    const now = this.clock.now();
    const refill = (Math.max(now - this.#countedAt, 0) / SECOND) * this.perSecond;
    this.#tokens = Math.min(this.#tokens + refill, this.burst, tokens);
    this.#countedAt = now;
  }
}
