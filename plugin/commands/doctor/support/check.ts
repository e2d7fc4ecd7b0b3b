import type { Examination } from "./examination.ts";

/** `skipped`: the check applies, but could not be made. `n/a`: the cluster has nothing that it is about. */
export type Status = "ok" | "warning" | "failed" | "skipped" | "n/a";

export interface CheckResult {
  status: Status;
  message: string;
  /** One for each object or setting at fault. */
  details?: string[];
  fix?: string;
  /** Shell commands that go with the fix. */
  commands?: string[];
}

export type Check = (examination: Examination) => Promise<CheckResult>;

export const ok = (message: string): CheckResult => ({ status: "ok", message });
export const notApplicable = (message: string): CheckResult => ({ status: "n/a", message });
export const skipped = (message: string): CheckResult => ({ status: "skipped", message });

/** Ends a check early, and every other check that waits for the same fact. */
export class EarlyResult extends Error {
  constructor(readonly result: CheckResult) {
    super(result.message);
  }
}
