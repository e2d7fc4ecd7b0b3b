import type { Verdict } from "../../../shared/api/conditions.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { sameId } from "../../../shared/azure/ids.ts";
import { isConflict } from "../../../shared/kube/errors.ts";
import { machineName } from "../../../shared/provider/launch/machine.ts";
import { isCreatingVm } from "../../../shared/provider/launch/progress.ts";
import { SECOND } from "../../../shared/util/clock.ts";
import type { ControllerContext } from "../../runtime/context.ts";
import type { Outcome } from "../../runtime/controller.ts";
import { annotateClaim, writeClaimStatus } from "../../runtime/status.ts";
import type { Annotations } from "./claim-writes.ts";
import { LaunchFailures } from "./failures.ts";
import type { LaunchMetrics } from "./metrics.ts";

/**
 * Azure asks for polls up to 35 s apart, and a Node takes no pods until its claim is Launched. So once the Node is
 * there we ask this often, within the limit for each operation that the pacer keeps to.
 */
const JOINED_POLL_MS = 2 * SECOND;

/** What a step has to tell the claim, and what to do next. Nothing follows the last step. */
export interface Next {
  step?: Step;
  waitMs?: number;
  /** The wait is for work on the VM, and so is cut short by the Node that the VM registers. */
  isPoll?: boolean;
  /** For the Launched condition. */
  verdict?: Verdict;
  annotations?: Annotations;
}

export type Step = (launch: Launch) => Promise<Next>;

/**
 * Runs the steps of one claim's launch, none of which sleeps. What it remembers only saves requests: `first` finds out
 * from the claim and from Azure where things stand, so any step may be the last that this process takes.
 */
export class Launch {
  readonly failures: LaunchFailures;
  #next: Next;
  #dueAt = 0;
  #dueOnceJoinedAt = 0;

  constructor(
    readonly context: ControllerContext,
    readonly metrics: LaunchMetrics,
    public claim: NodeClaim,
    readonly signal: AbortSignal,
    private readonly first: Step,
  ) {
    this.failures = new LaunchFailures(context);
    this.#next = { step: first };
  }

  /** Takes the steps that are due. Each of our own writes brings the claim back here, and must not hurry a poll. */
  async advance(): Promise<Outcome> {
    const { clock } = this.context;
    while (this.#refreshClaim()) {
      await this.#report();
      const { step } = this.#next;
      if (!step) break;
      const leftMs = (this.#hasJoined() ? this.#dueOnceJoinedAt : this.#dueAt) - clock.now();
      if (leftMs > 0) return { requeueAfterMs: leftMs };
      this.#next = await step(this).catch((error) => this.#afterError(error));
      const { waitMs = 0, isPoll } = this.#next;
      this.#dueAt = clock.now() + waitMs;
      this.#dueOnceJoinedAt = clock.now() + (isPoll ? Math.min(waitMs, JOINED_POLL_MS) : waitMs);
    }
    return {};
  }

  #hasJoined(): boolean {
    const { caches, operator } = this.context;
    const { name } = this.claim.metadata;
    return sameId(caches.nodes.get(machineName(name))?.spec?.providerID, operator.machines.providerID(name));
  }

  /** A step can wait long for its turn at Azure, and the claim may be deleted meanwhile. */
  #refreshClaim(): boolean {
    const latest = this.context.caches.claims.get(this.claim.metadata.name);
    if (!latest || latest.metadata.uid !== this.claim.metadata.uid || isDeleting(latest)) return false;
    this.claim = latest;
    return true;
  }

  async #report(): Promise<void> {
    const { step, verdict, annotations } = this.#next;
    if (annotations) this.claim = await annotateClaim(this.context, this.claim, annotations, this.signal);
    if (verdict) this.claim = await writeClaimStatus(this.context, this.claim, { Launched: verdict }, this.signal);
    this.#next = { step };
  }

  #afterError(error: unknown): Next {
    // After a conflict the queue brings a fresher claim, and the same step runs again.
    if (this.signal.aborted || isConflict(error)) throw error;
    const { verdict, waitMs } = this.failures.ofError(this.claim, error);
    // A check that failed says nothing about the VM that is being made.
    return { step: this.first, waitMs, verdict: isCreatingVm(this.claim) && !isFinal(verdict) ? undefined : verdict };
  }
}

const isFinal = (verdict: Verdict) => verdict?.status === "False";
