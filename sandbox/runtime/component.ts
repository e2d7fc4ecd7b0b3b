import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, fstatSync, openSync, readFileSync } from "node:fs";
import { type Clock, MINUTE, pause, SECOND } from "../../shared/util/clock.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import type { Variables } from "./plan.ts";

const START_TIMEOUT_MS = 3 * MINUTE;
const STOP_TIMEOUT_MS = 30 * SECOND;
const PROBE_INTERVAL_MS = 100;
const QUOTED_LOG_LINES = 8;

export interface ComponentSpec {
  name: string;
  command: string;
  args: string[];
  env: Variables;
  log: string;
  url: string;
  /** Rejects until the process is ready. */
  probe(): Promise<unknown>;
  /** Whether it comes back, as a pod's container would, when it ends by itself after having been ready. */
  revives?: boolean;
}

export interface ComponentStatus {
  name: string;
  state: "Ready" | "NotReady" | "Stopped";
  pid?: number;
  /** How often it ended without being asked to. */
  exits: number;
  url: string;
  log: string;
}

export interface StartOptions {
  /** Adds to the usual variables, until the next start. */
  env?: Variables;
  /** False returns without waiting for it to be ready. */
  wait?: boolean;
}

interface Run {
  child: ChildProcess;
  /** Resolves with a few words on how it ended. */
  ended: Promise<string>;
  logOffset: number;
  wasReady?: boolean;
  stopping?: boolean;
}

/** One process of the sandbox, which can be stopped and started again. */
export class Component {
  #run: Run | undefined;
  #revival = new AbortController();
  #exits = 0;

  constructor(
    readonly spec: ComponentSpec,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  async start({ env, wait = true }: StartOptions = {}): Promise<void> {
    this.signal.throwIfAborted();
    if (this.#run) throw new UserError(`${this.spec.name} is already being started; try again once it is ready`);
    const run = this.#spawn(env);
    this.#run = run;
    void run.ended.then(() => this.#afterEnd(run, env));
    if (wait) await this.#untilReady(run);
  }

  async stop({ kill = false } = {}): Promise<void> {
    this.#revival.abort();
    const run = this.#run;
    if (!run) return;
    run.stopping = true;
    run.child.kill(kill ? "SIGKILL" : "SIGTERM");
    const timer = setTimeout(() => run.child.kill("SIGKILL"), STOP_TIMEOUT_MS);
    await run.ended;
    clearTimeout(timer);
  }

  async status(): Promise<ComponentStatus> {
    const { name, url, log } = this.spec;
    const pid = this.#run?.child.pid;
    const state = pid === undefined ? "Stopped" : (await this.#problem()) ? "NotReady" : "Ready";
    return { name, state, pid, exits: this.#exits, url, log };
  }

  #spawn(extraEnv?: Variables): Run {
    const { command, args, env, log } = this.spec;
    const output = openSync(log, "a");
    const logOffset = fstatSync(output).size;
    const child = spawn(command, args, { env: { ...env, ...extraEnv }, stdio: ["ignore", output, output] });
    closeSync(output);
    const ended = new Promise<string>((resolve) => {
      child.once("error", (error) => resolve(`could not be run (${messageOf(error)})`));
      child.once("exit", (code, signal) => resolve(signal ? `was ended by ${signal}` : `exited with ${code}`));
    });
    return { child, ended, logOffset };
  }

  async #afterEnd(run: Run, env?: Variables): Promise<void> {
    this.#run = undefined;
    if (run.stopping) return;
    this.#exits++;
    if (!this.spec.revives || !run.wasReady) return;
    this.#revival = new AbortController();
    const { signal } = this.#revival;
    // The reason for each failure is in its log.
    while (!this.#run && !this.signal.aborted && (await pause(this.clock, SECOND, signal))) {
      await this.start({ env }).catch(() => {});
    }
  }

  async #untilReady(run: Run): Promise<void> {
    const deadline = this.clock.now() + START_TIMEOUT_MS;
    for (;;) {
      await this.clock.sleep(PROBE_INTERVAL_MS, this.signal);
      if (this.#run !== run) throw this.#failure(run, await run.ended);
      const problem = await this.#problem();
      if (!problem) break;
      if (this.clock.now() > deadline) throw this.#failure(run, `did not get ready (${problem})`);
    }
    run.wasReady = true;
  }

  #problem(): Promise<string | undefined> {
    return this.spec.probe().then(() => undefined, messageOf);
  }

  #failure({ logOffset }: Run, what: string): UserError {
    const { name, log } = this.spec;
    const lines = readFileSync(log).subarray(logOffset).toString().split("\n").filter(Boolean);
    return new UserError([`${name} ${what}; see ${log}`, ...lines.slice(-QUOTED_LOG_LINES)].join("\n  "));
  }
}

/** A probe that passes when `url` answers with success. */
export const httpProbe = (url: string) => async (): Promise<void> => {
  const response = await fetch(url, { signal: AbortSignal.timeout(5 * SECOND) });
  const body = await response.text();
  if (!response.ok) throw new Error(body.trim());
};
