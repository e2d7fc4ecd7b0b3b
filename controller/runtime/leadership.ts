import { setMaxListeners } from "node:events";
import { Gauge, type Registry } from "prom-client";
import type { Logger } from "../../shared/service/log.ts";
import { type Clock, pause } from "../../shared/util/clock.ts";
import type { Election } from "./leader.ts";

export interface DutyOptions {
  election: Election;
  leaseName: string;
  /** Describes the other Karpenter that is active, if one is. */
  findRival(signal: AbortSignal): Promise<string | undefined>;
  rivalCheckMs: number;
  clock: Clock;
  log: Logger;
  metrics: Registry;
}

/** Decides when this replica may act: while it holds the lease and no other Karpenter is active. */
export class Duty {
  #rival: string | undefined;

  constructor(private readonly options: DutyOptions) {
    const { election, leaseName, metrics } = options;
    const hasRival = () => this.#rival !== undefined;
    new Gauge({
      name: "leader_election_master_status",
      help: "1 on the replica that holds the lease",
      labelNames: ["name"],
      registers: [metrics],
      collect() {
        this.set({ name: leaseName }, Number(election.isLeading));
      },
    });
    new Gauge({
      name: "aks_karpenter_standing_down",
      help: "1 while another Karpenter is active, and the controller therefore does nothing",
      registers: [metrics],
      collect() {
        this.set(Number(hasRival()));
      },
    });
  }

  /** Runs `work` for each term of duty, until `shutdown`. `work` must end soon after its signal aborts. */
  async serve(work: (term: AbortSignal) => Promise<unknown>, shutdown: AbortSignal): Promise<void> {
    const { election, rivalCheckMs, clock, log } = this.options;
    do {
      try {
        const mayLead = (await election.isOpen(shutdown)) && !(await this.#lookForRival(shutdown));
        if (mayLead && (await election.claim(shutdown))) await this.#serveTerm(work, shutdown);
      } catch (error) {
        if (!shutdown.aborted) log.warn({ error }, "could not stand for leader; will try again");
      }
    } while (await pause(clock, this.#rival ? rivalCheckMs : election.retryMs, shutdown));
  }

  async #serveTerm(work: (term: AbortSignal) => Promise<unknown>, shutdown: AbortSignal): Promise<void> {
    const { election, log } = this.options;
    const term = new AbortController();
    setMaxListeners(0, term.signal);
    const end = () => term.abort();
    shutdown.addEventListener("abort", end);
    log.info("became the leader");
    const tasks = [election.hold(term.signal), this.#untilRivalAppears(term.signal), work(term.signal).then(() => {})];
    const results = await Promise.allSettled(tasks.map((task) => task.finally(end)));
    shutdown.removeEventListener("abort", end);
    // Without our lease the plugin and the webhook act as companions, as they must beside a rival.
    await election.release();
    log.info({ error: results.find((result) => result.status === "rejected")?.reason }, "no longer the leader");
  }

  async #untilRivalAppears(term: AbortSignal): Promise<void> {
    const { rivalCheckMs, clock, log } = this.options;
    while (!this.#rival && (await pause(clock, rivalCheckMs, term))) {
      await this.#lookForRival(term).catch((error) => log.warn({ error }, "could not look for another Karpenter"));
    }
  }

  async #lookForRival(signal: AbortSignal): Promise<boolean> {
    const { findRival, log } = this.options;
    const rival = await findRival(signal);
    if (rival && rival !== this.#rival) log.warn({ sign: rival }, "standing down: another Karpenter is active");
    if (!rival && this.#rival) log.info("the other Karpenter is gone");
    this.#rival = rival;
    return rival !== undefined;
  }
}
