import type { Examination } from "./examination.ts";

/** `skipped`: the check applies, but could not be made. `n/a`: the cluster has nothing that it is about. */
export type Status = "ok" | "warning" | "failed" | "skipped" | "n/a";

export interface Finding {
  status: Status;
  message: string;
  /** One for each object or setting at fault. */
  details?: string[];
  fix?: string;
  /** Shell commands that go with the fix. */
  commands?: string[];
}

export type Check = (examination: Examination) => Promise<Finding>;

export const ok = (message: string): Finding => ({ status: "ok", message });
export const notApplicable = (message: string): Finding => ({ status: "n/a", message });
export const skipped = (message: string): Finding => ({ status: "skipped", message });

/** Ends a check early, and every other check that waits for the same fact. */
export class Conclusion extends Error {
  constructor(readonly finding: Finding) {
    super(finding.message);
  }
}
