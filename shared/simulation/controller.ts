// The controller in the simulator: each of the planner's methods runs as a loop of its own, and its writes go to the api.

import { isTrue, transitionOf } from "../api/conditions.ts";
import { parseDurationMs } from "../api/duration.ts";
import { DISRUPTED_TAINT } from "../api/names.ts";
import type { Draft, KubeObject, Node, NodeClaim, Pod } from "../api/objects.ts";
import { isDeleting } from "../api/objects.ts";
import { isSameTaint } from "../api/taints.ts";
import { poolNameOf } from "../model/cluster-state.ts";
import type { Kind } from "../model/kinds.ts";
import { isPending } from "../model/pods.ts";
import type { Memory, World } from "../model/world.ts";
import { EMPTY_MEMORY } from "../model/world.ts";
import type { Write } from "../planner/actions.ts";
import { hasTaint } from "../planner/actions.ts";
import { consolidateAfter, podEventTime } from "../planner/consolidation/timer.ts";
import type { MethodName } from "../planner/decide.ts";
import { decide } from "../planner/decide.ts";
import type { Decision, Method } from "../planner/planning.ts";
import type { Removal } from "../planner/removal.ts";
import { REMOVAL_ANNOTATION, removalAnnotation } from "../planner/removal.ts";
import { markEvicted } from "../provider/instance-types/market.ts";
import { MINUTE, SECOND, timestamp } from "../util/clock.ts";
import { getOrCreate, pick } from "../util/collections.ts";
import type { SimulatedApi } from "./api.ts";
import type { Azure } from "./azure.ts";
import type { Pods } from "./pods.ts";
import type { SimulationLimits, Times } from "./types.ts";
import { Vms } from "./vms.ts";

const OF_CLAIMS: readonly Kind[] = ["claims", "nodes", "pools", "classes"];

/** What each of the real loops watches. Drains, provisioning and consolidation also watch some changes of pods. */
const WATCHES: Record<MethodName, readonly Kind[]> = {
  drift: OF_CLAIMS,
  deadlines: ["claims"],
  repair: ["claims", "nodes"],
  failures: ["claims"],
  drains: ["claims", "nodes"],
  scaling: OF_CLAIMS,
  disruptions: OF_CLAIMS,
  provisioning: [...OF_CLAIMS, "overlays", "buffers", "podTemplates"],
  rebalancing: ["claims"],
  consolidation: [...OF_CLAIMS, "overlays", "pdbs", "volumeClaims", "buffers"],
  conditions: ["pools", "classes"],
};

/** Effort is counted in the time that it takes to read one pod, which is some microseconds. */
export const EFFORT_OF_A_PASS = 30;
const EFFORT_OF_SEARCH = 5;
const READS_PODS: readonly MethodName[] = ["disruptions", "provisioning", "rebalancing", "consolidation"];

/** A poll that finds nothing waits this share of the time since anything changed, so that a quiet week takes few passes. */
const IDLE_SHARE = 0.25;
/** By then no pool counts as busy, and the time between searches doubles. */
const LONG_IDLE_MS = 10 * MINUTE;

export const neverExpiring = <T extends Draft<NodeClaim>>(claim: T): T => ({
  ...claim,
  spec: { ...claim.spec, expireAfter: "Never" },
});

const isStuck = (claim: NodeClaim, now: number) =>
  !isTrue(claim, "InstanceTerminating") &&
  now - (Date.parse(claim.metadata.deletionTimestamp ?? "") || transitionOf(claim, "DisruptionReason")) > 10 * MINUTE;

interface Loop {
  name: MethodName;
  method: Method;
  dueAt: number;
  /** When it last ran, and when the real one would poll again. That counts only once something has changed. */
  ranAt: number;
  pollAt: number;
  /** A change does not wake it before this. */
  restsUntil: number;
}

export class Controller {
  memory: Memory;
  effort = 0;
  readonly vms: Vms;
  readonly #loops: Loop[];
  /** By time, the Nodes to which a pod has come, or from which one has left. */
  readonly #podEvents = new Map<number, Set<Node>>();
  #vmsAreDue = true;
  #upAt = 0;
  #crash: { afterWrites: number; downMs: number } | undefined;
  #market: World["market"];

  constructor(
    private readonly api: SimulatedApi,
    private readonly azure: Azure,
    private readonly pods: Pods,
    private readonly start: World,
    private readonly limits: Required<Pick<SimulationLimits, "methods" | "quietMs">> & {
      times: Times;
      isRough?: boolean;
    },
  ) {
    [this.memory, this.#market] = [start.memory, start.market];
    const wakeVms = () => {
      this.#vmsAreDue = true;
    };
    this.vms = new Vms(api, azure, pods, limits.times, wakeVms);
    api.watch("claims", wakeVms);
    this.#loops = Object.entries(limits.methods).map(([name, method]) => ({
      name: name as MethodName,
      method,
      dueAt: api.now,
      ranAt: api.now,
      pollAt: Infinity,
      restsUntil: 0,
    }));
    for (const loop of this.#loops) for (const kind of WATCHES[loop.name]) api.watch(kind, () => this.#wake(loop));
    const [provisioning, consolidation, drains] = ["provisioning", "consolidation", "drains"].map((name) =>
      this.#loops.find((loop) => loop.name === name),
    );
    api.watch("pods", (pod, before) => {
      const mayUseBuffer = pod?.spec?.nodeName !== before?.spec?.nodeName && api.list("buffers").length > 0;
      if (provisioning && (mayUseBuffer || (pod && isPending(pod)))) {
        provisioning.restsUntil = Math.min(provisioning.restsUntil, provisioning.ranAt + Number(!!limits.isRough));
        this.#wake(provisioning);
      }
      if (pod?.spec !== before?.spec || pod?.metadata !== before?.metadata) this.#wake(consolidation);
      if (!pod && hasTaint(api.get("nodes", before?.spec?.nodeName), DISRUPTED_TAINT)) this.#wake(drains);
      this.#notePodEvent(pod, before);
    });
  }

  get world(): World {
    const { state, now } = this.api;
    return { state, market: this.azure.market, policy: this.start.policy, memory: this.memory, now };
  }

  get nextAt(): number {
    const dueAt = this.#vmsAreDue
      ? 0
      : Math.min(...this.#loops.map((loop) => this.#dueAt(loop)), this.azure.nextChangeAt);
    return Math.max(dueAt, this.#upAt);
  }

  /** Runs what is due. What that makes due in turn waits for the next call. */
  run(): void {
    const { api } = this;
    if (this.azure.market !== this.#market) for (const loop of this.#loops) this.#wake(loop);
    this.#market = this.azure.market;
    for (const loop of this.#loops) if (this.#dueAt(loop) <= api.now && api.now >= this.#upAt) this.#pass(loop);
    if (!this.#vmsAreDue || api.now < this.#upAt) return;
    this.#vmsAreDue = false;
    for (const writes of this.vms.reconcile()) this.#carryOut(writes);
  }

  restart(downMs: number, afterWrites = 0): void {
    this.#crash = afterWrites > 0 ? { downMs, afterWrites } : undefined;
    if (this.#crash) return;
    this.#upAt = this.api.now + downMs;
    this.memory = { ...EMPTY_MEMORY, plannedAt: this.#upAt };
    this.azure.forgetMarks();
    this.#vmsAreDue = true;
    for (const loop of this.#loops) this.#wake(loop);
  }

  #dueAt({ dueAt, ranAt, pollAt }: Loop): number {
    return this.api.changedAt > ranAt && !this.limits.isRough ? Math.min(dueAt, pollAt) : dueAt;
  }

  #wake(loop: Loop | undefined): void {
    if (loop) loop.dueAt = Math.min(loop.dueAt, Math.max(this.api.now, loop.restsUntil));
  }

  #pass(loop: Loop): void {
    const { api, world } = this;
    const { state, policy, now } = world;
    const isSparing = this.limits.isRough && loop.name === "consolidation";
    // What our search finds in the middle of a roll or a move is mostly out of date by its end.
    if (
      isSparing &&
      policy.rules === "ours" &&
      state.claims.some((claim) => state.isLeaving(claim) && !isStuck(claim, now))
    ) {
      loop.dueAt = now + this.limits.quietMs;
      return;
    }
    const decision = decide(world, [loop.method]);
    const scheduled =
      decision.provisioning?.pods.length || decision.disruptions?.moves.length ? 10 * EFFORT_OF_A_PASS : 0;
    this.effort +=
      EFFORT_OF_A_PASS + state.claims.length + (READS_PODS.includes(loop.name) ? state.pods.length / 4 : 0) + scheduled;
    this.effort += EFFORT_OF_SEARCH * (decision.consolidation?.plan.effort ?? 0);
    this.memory = decision.memory;
    const restMs = this.#restAfter(loop.name, decision);
    loop.restsUntil = now + restMs;
    Object.assign(loop, { dueAt: Infinity, ranAt: now, pollAt: now + decision.pollMs });
    const hasFailed = decision.actions.filter(({ writes }) => !this.#carryOut(writes)).length > 0;
    const idleMs = now - api.changedAt;
    // Only a poll tells a drain that its pods have ended.
    const isSlow = this.limits.isRough
      ? loop.name !== "drains"
      : loop.name === "consolidation" && idleMs >= LONG_IDLE_MS;
    const idleShare = isSlow ? 1 : IDLE_SHARE;
    const pollMs = hasFailed
      ? SECOND
      : idleMs < this.limits.quietMs
        ? Math.max(decision.pollMs, idleMs * idleShare, isSparing ? this.limits.quietMs : restMs)
        : Infinity;
    loop.dueAt = Math.min(loop.dueAt, decision.wakeAt, now + pollMs);
  }

  /** A preview gives a loop that reads all pods one pass a step, and fewer to those that have just found nothing to do. */
  #restAfter(name: MethodName, { actions, provisioning }: Decision): number {
    const [{ policy }, { isRough, times }] = [this.start, this.limits];
    if (name === "consolidation") return isRough && policy.rules === "ours" ? MINUTE : policy.consolidationIntervalMs;
    if (!isRough) return 0;
    const isIdle =
      name === "drift" || name === "rebalancing" || (provisioning?.pods.length && !provisioning.pods.some(isPending));
    return isIdle && actions.length === 0 ? times.bootMs : Number(READS_PODS.includes(name));
  }

  /** Returns false where the API server would have answered with a conflict, or the controller has stopped. */
  #carryOut(writes: readonly Write[]): boolean {
    const written = new Map<KubeObject, KubeObject | undefined>();
    const isAsRead = (kind: Kind, object: KubeObject) =>
      this.api.latest(kind, object) === (written.get(object) ?? object);
    for (const write of writes) {
      if (this.api.now < this.#upAt) return false;
      if (write.type === "DeleteClaim" && !isAsRead("claims", write.claim)) return false;
      if (write.type === "Patch") {
        if (!write.isOnlyWriter && !isAsRead(write.kind, write.object)) return false;
        written.set(write.object, this.api.patch(write.kind, write.object, write.patch));
      } else this.#write(write);
      if (this.#crash && write.type !== "Event") this.restart(this.#crash.downMs, this.#crash.afterWrites - 1);
    }
    return true;
  }

  #write(write: Exclude<Write, { type: "Patch" }>): void {
    const { api, pods, azure } = this;
    switch (write.type) {
      case "CreateClaim":
        api.create("claims", this.limits.isRough ? neverExpiring(write.draft) : write.draft);
        break;
      case "DeleteClaim":
        deleteSimulatedClaim(api, write.claim, write.removal);
        break;
      case "Taint": {
        const { node, taint, isWanted } = write;
        const others = api.latest("nodes", node)?.spec?.taints?.filter((each) => !isSameTaint(each, taint)) ?? [];
        api.patch("nodes", node, { spec: { taints: isWanted ? [...others, taint] : others } });
        break;
      }
      case "RemoveNode":
        api.remove("nodes", write.node);
        break;
      case "Evict":
        pods.evict(write.pod, write.reason === "Evicted" ? "evicted" : "rebalanced");
        break;
      case "DeletePod":
        if (!isDeleting(write.pod)) api.record({ type: "forced", pod: write.pod });
        pods.delete(write.pod, write.gracePeriodSeconds);
        break;
      case "AvoidSpot":
        if (azure.market !== "unknown")
          markEvicted(azure.marks, azure.market, write.claim, this.start.policy.spotAvoidanceMs);
        break;
      case "Event":
        if (write.level === "warning") api.record({ ...pick(write, ["object", "reason", "message"]), type: "event" });
    }
  }

  #notePodEvent(pod: Pod | undefined, before: Pod | undefined): void {
    const { api } = this;
    const neighbours = (nodeName: string) => (this.start.policy.rules === "ours" ? this.pods.on(nodeName) : []);
    const node =
      before && podEventTime(pod, before, api.now, neighbours)
        ? api.get("nodes", (pod ?? before).spec?.nodeName)
        : undefined;
    const pool = node && api.get("pools", poolNameOf(node));
    if (!node || !pool || !parseDurationMs(consolidateAfter(pool))) return;
    // Later, so that a burst of pods makes one state and not one for each.
    const [at, isFirst] = [api.now, !this.#podEvents.has(api.now)];
    const nodes = getOrCreate(this.#podEvents, at, () => new Set<Node>()).add(node);
    if (!isFirst) return;
    api.after(SECOND, () => {
      const [{ state }, lastPodEventTime] = [api, timestamp(api.now - SECOND)];
      this.#podEvents.delete(at);
      for (const claim of new Set([...nodes].flatMap((each) => state.claimOf(each) ?? [])))
        api.patch("claims", claim, { status: { lastPodEventTime } });
    });
  }
}

/** With no `removal`, somebody other than the controller has deleted it. */
export function deleteSimulatedClaim(api: SimulatedApi, claim: NodeClaim, removal?: Removal): void {
  if (isDeleting(claim)) return;
  api.record({ type: "deleted", claim, cause: removal?.cause });
  const annotations = removal && { [REMOVAL_ANNOTATION]: removalAnnotation(removal, api.now) };
  api.patch("claims", claim, { metadata: { deletionTimestamp: timestamp(api.now), annotations } });
}
