// The part of the controller that talks to Azure, and what a VM does: it boots, joins, breaks and is taken back.

import type { Verdict } from "../api/conditions.ts";
import { CLAIM_DEPENDENTS, falseBecause, isTrue, TRUE, withConditions } from "../api/conditions.ts";
import { Annotation, Finalizer, Label, NodeCondition } from "../api/names.ts";
import type { Node, NodeClaim } from "../api/objects.ts";
import { createdAt, isDeleting, keyOf } from "../api/objects.ts";
import { belongsToNode } from "../api/pods.ts";
import type { NodeTaint } from "../api/taints.ts";
import { tolerates } from "../api/taints.ts";
import type { Write } from "../planner/actions.ts";
import { deleteClaim } from "../planner/actions.ts";
import { sizesToLaunch } from "../planner/provisioning/size-backoff.ts";
import { VM_NOT_FOUND } from "../planner/removal.ts";
import { imageFor } from "../provider/images/choose.ts";
import { formatResources } from "../provider/instance-types/instance-type.ts";
import { vmNameOf } from "../provider/launch/instance.ts";
import { attemptAt, chooseOffering } from "../provider/launch/planner.ts";
import { cannotLaunch, INSUFFICIENT_CAPACITY, PRICE_ANNOTATION, whyNotReady } from "../provider/launch/progress.ts";
import { AZURE_DISK_DRIVER, correctionsOf } from "../scheduling/allocatable.ts";
import { DISK_ZONE, futureLabels, labelOrAlias } from "../scheduling/future-labels.ts";
import { addTo, attachmentsOf, parseAmounts } from "../scheduling/requests.ts";
import { MINUTE, SECOND, timestamp } from "../util/clock.ts";
import { pick } from "../util/collections.ts";
import type { SimulatedApi } from "./api.ts";
import { type Azure, matches } from "./azure.ts";
import { startDaemons } from "./binding.ts";
import type { Pods } from "./pods.ts";
import type { NodeChoice, Times } from "./types.ts";

/** A claim that cannot launch is tried again this often, at the least. */
const RETRY_MS = MINUTE;
/** Kubernetes' `node-monitor-grace-period`. */
const NOTICED_AFTER_MS = 50 * SECOND;
/** The toleration of an unreachable node that every pod is given. */
const TOLERATED_SECONDS = 300;
const SPOT_NOTICE_MS = 30 * SECOND;
const UNREACHABLE = ["NoSchedule", "NoExecute"].map((effect) => ({ key: "node.kubernetes.io/unreachable", effect }));

const launchedWith = (claim: NodeClaim, labels: Record<string, string>): NodeClaim => ({
  ...claim,
  metadata: { ...claim.metadata, labels: { ...labels, ...claim.metadata.labels } },
  status: { providerID: `simulated://${keyOf(claim)}` },
});

export class Vms {
  /** The names of the claims whose VM is booting or being deleted, or that wait for another try. */
  readonly #busy = new Set<string>();
  readonly #booted = new Set<string>();

  constructor(
    private readonly api: SimulatedApi,
    private readonly azure: Azure,
    private readonly pods: Pods,
    private readonly times: Times,
    /** Asks for another `reconcile`. */
    private readonly wake: () => void,
  ) {
    const { state, now } = api;
    for (const claim of state.claims.filter((each) => each.status?.providerID && !state.isInitialized(each)))
      this.#bootIn(claim, createdAt(claim) + times.bootMs - now);
  }

  /** Returns the writes for the claims whose VM has gone by itself. */
  reconcile(): Write[][] {
    const { azure } = this;
    // One state serves them all: in a large cluster, each new one takes long to make.
    const { world } = azure;
    return world.state.claims.flatMap((claim) => {
      const name = keyOf(claim);
      if (isTrue(claim, "InstanceTerminating")) this.#terminate(claim, world.state.nodeOf(claim));
      else if (isDeleting(claim) || this.#busy.has(name)) return [];
      else if (this.#booted.delete(name)) this.#join(claim, world);
      else if (azure.vms.has(name)) return [];
      else if (claim.status?.providerID) return [deleteClaim(claim, VM_NOT_FOUND)];
      else this.#launch(claim, world);
      return [];
    });
  }

  nodesMatching(filter: NodeChoice): Node[] {
    const { api } = this;
    const names = filter.names && new Set(filter.names);
    const found = api
      .list("nodes")
      .filter((node) => matches(filter, node.metadata.labels) && (names?.has(keyOf(node)) ?? true));
    return api.shuffled(found).slice(0, filter.count);
  }

  evictSpot(node: Node, claim: NodeClaim | undefined, withNotice: boolean): void {
    const { api } = this;
    const name = claim?.metadata.name ?? "";
    const message = `Preempt Scheduled: ${new Date(api.now + SPOT_NOTICE_MS).toUTCString()}.`;
    if (withNotice) this.#setCondition(node, NodeCondition.preemption, "True", message);
    api.after(withNotice ? SPOT_NOTICE_MS : 0, () => {
      this.azure.delete(name);
      this.pods.setKubelet(keyOf(node), false);
      // Nobody knows until the Node has been silent for a while.
      this.#busyFor(name, NOTICED_AFTER_MS, () => api.remove("nodes", node));
    });
  }

  breakNode(node: Node, how: "unreachable" | "unhealthy", forMs = Infinity): void {
    const { api, pods } = this;
    if (how === "unhealthy") {
      this.#setCondition(node, NodeCondition.healthy, "False");
      api.after(forMs, () => this.#setCondition(node, NodeCondition.healthy, "True"));
      return;
    }
    const name = keyOf(node);
    if (pods.deadKubelets.has(name)) return;
    const setReachable = (isReachable: boolean) => {
      const taints = api.latest("nodes", node)?.spec?.taints?.filter(({ key }) => key !== UNREACHABLE[0]?.key) ?? [];
      api.patch("nodes", node, { spec: { taints: isReachable ? taints : [...taints, ...UNREACHABLE] } });
      this.#setCondition(node, NodeCondition.ready, isReachable ? "True" : "Unknown");
    };
    pods.setKubelet(name, false);
    api.after(NOTICED_AFTER_MS, () => setReachable(false));
    api.after(Math.max(forMs, NOTICED_AFTER_MS), () => {
      const claim = api.state.claimOf(node);
      if (claim && !this.azure.vms.has(keyOf(claim))) return;
      setReachable(true);
      pods.setKubelet(name, true);
    });
    for (const pod of pods.on(name).filter((each) => !belongsToNode(each))) {
      const toleration = pod.spec?.tolerations?.find((each) => tolerates([each], UNREACHABLE[1] as NodeTaint));
      const seconds = toleration ? (toleration.tolerationSeconds ?? Infinity) : TOLERATED_SECONDS;
      api.after(NOTICED_AFTER_MS + Number(seconds) * SECOND, () => {
        const latest = api.latest("pods", pod);
        if (!latest || isDeleting(latest) || !pods.deadKubelets.has(name)) return;
        pods.lose(latest);
        pods.delete(latest);
      });
    }
  }

  #launch(claim: NodeClaim, world: Azure["world"]): void {
    const { api, azure } = this;
    const [name, className] = [keyOf(claim), claim.spec.nodeClassRef.name];
    const nodeClass = api.get("classes", className);
    for (let { market } = azure; market !== "unknown" && nodeClass; { market } = azure) {
      const { all, preferred } = sizesToLaunch({ ...world, market }, nodeClass, claim);
      const allocation = chooseOffering(all, preferred, claim, api.random);
      if (!allocation) break;
      const { instanceType, offering } = allocation;
      const imageID = imageFor(nodeClass.status?.images, instanceType.size)?.id ?? "";
      const build = { ...pick(offering, ["zone", "capacityType"]), size: instanceType.name, imageID };
      const attempt = attemptAt(build, claim, allocation);
      if (
        !azure.create(
          name,
          { ...build, size: instanceType.size, claim: launchedWith(claim, attempt.labels) },
          attempt.labels,
        )
      )
        continue;

      const { labels, capacity, allocatable } = attempt;
      const stamp = pick(nodeClass.metadata.annotations, [Annotation.classHash, Annotation.classHashVersion]);
      const launched = api.patch("claims", claim, {
        metadata: {
          labels: { ...labels, ...claim.metadata.labels },
          annotations: { ...stamp, [PRICE_ANNOTATION]: offering.price?.toString() },
        },
        status: {
          providerID: `simulated://${name}`,
          imageID: imageID || undefined,
          capacity,
          allocatable,
          conditions: this.#conditions(claim, { Launched: TRUE }),
        },
      }) as NodeClaim;
      api.record({ type: "launched", claim: launched, hourlyPrice: offering.price });
      const isBroken = [...azure.neverJoining].some((filter) => matches(filter, labels));
      if (!isBroken) this.#bootIn(claim, this.times.bootMs * (1 + this.times.bootSpread * (api.random() - 0.5)));
      return;
    }
    const Launched = whyNotReady(className, nodeClass) ?? falseBecause(INSUFFICIENT_CAPACITY, "no offering is left");
    if (!cannotLaunch(claim))
      api.patch("claims", claim, { status: { conditions: this.#conditions(claim, { Launched }) } });
    this.#busyFor(name, RETRY_MS);
  }

  #bootIn(claim: NodeClaim, delayMs: number): void {
    this.api.after(delayMs, () => {
      if (this.azure.vms.has(keyOf(claim))) this.#booted.add(keyOf(claim));
      this.wake();
    });
  }

  /** Its startup taints are taken to be lifted, and its DaemonSets' pods to come first. */
  #join(claim: NodeClaim, world: Azure["world"]): void {
    const { api } = this;
    const [{ state, now }, { market }] = [world, this.azure];
    const [className, before] = [claim.spec.nodeClassRef.name, state.nodeOf(claim)];
    const name = before?.metadata.name ?? vmNameOf(keyOf(claim));
    const nodeClass = state.classes.get(className);
    const all = market === "unknown" || !nodeClass ? [] : sizesToLaunch({ ...world, market }, nodeClass, claim).all;
    const instanceType = all.find((each) => each.name === claim.metadata.labels?.[Label.instanceType]);
    const learned = instanceType && correctionsOf(state, className, all).allocatableOf(instanceType);
    const { [attachmentsOf(AZURE_DISK_DRIVER)]: count, ...amounts } = {
      ...(learned ?? parseAmounts(claim.status?.allocatable)),
    };
    const capacity = parseAmounts(claim.status?.capacity);
    const spareMemory = Math.floor((capacity.memory ?? 0) * this.times.spareMemory);
    if (instanceType && amounts.memory === instanceType.allocatable.memory) amounts.memory += spareMemory;
    const own: Record<string, string> = {
      ...futureLabels(state, className).labels,
      ...claim.metadata.labels,
      [Label.hostname]: name,
    };
    const node = api.create("nodes", {
      metadata: {
        name,
        labels: { ...own, [DISK_ZONE]: labelOrAlias(DISK_ZONE, (key) => own[key]) ?? "" },
        finalizers: [Finalizer.termination],
      },
      spec: { providerID: claim.status?.providerID, taints: claim.spec.taints },
      status: {
        capacity: formatResources(addTo(capacity, { memory: spareMemory })),
        allocatable: formatResources(amounts),
        conditions: [{ type: NodeCondition.ready, status: "True", lastTransitionTime: timestamp(now) }],
      },
    });
    api.create("csiNodes", {
      metadata: { name },
      spec: { drivers: [{ name: AZURE_DISK_DRIVER, nodeID: name, allocatable: { count } }] },
    });
    const conditions = this.#conditions(claim, { Launched: TRUE, Registered: TRUE, Initialized: TRUE });
    api.record({
      type: "initialized",
      claim: api.patch("claims", claim, { status: { nodeName: name, conditions } }) ?? claim,
    });
    startDaemons(api, this.pods, [node], state);
  }

  #terminate(claim: NodeClaim, node: Node | undefined): void {
    const { api, azure } = this;
    const name = keyOf(claim);
    if (this.#busy.has(name)) return;
    if (azure.vms.has(name)) {
      this.#busyFor(name, this.times.deleteMs, () => azure.delete(name));
      return;
    }
    api.record({ type: "gone", claim });
    for (const pod of this.pods.on(claim.status?.nodeName ?? "").filter(belongsToNode)) api.remove("pods", pod);
    if (node) api.remove("nodes", node);
    const csiNode = api.get("csiNodes", claim.status?.nodeName);
    if (csiNode) api.remove("csiNodes", csiNode);
    api.remove("claims", claim);
  }

  #busyFor(name: string, delayMs: number, then?: () => void): void {
    this.#busy.add(name);
    this.api.after(delayMs, () => {
      then?.();
      this.#busy.delete(name);
      this.wake();
    });
  }

  #conditions(claim: NodeClaim, verdicts: Record<string, Verdict>) {
    return withConditions(claim, verdicts, this.api.now, CLAIM_DEPENDENTS);
  }

  #setCondition(node: Node, type: string, status: string, message?: string): void {
    const others = this.api.latest("nodes", node)?.status?.conditions?.filter((each) => each.type !== type) ?? [];
    const conditions = [...others, { type, status, message, lastTransitionTime: timestamp(this.api.now) }];
    this.api.patch("nodes", node, { status: { conditions } });
  }
}
