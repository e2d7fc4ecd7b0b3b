// Which nodes upstream would remove next: its order of methods and candidates, and its gates.

import type { Requirement } from "../api/common.ts";
import { isTrue, transitionOf } from "../api/conditions.ts";
import { Label } from "../api/names.ts";
import type { NodeClaim, NodePool, Pod } from "../api/objects.ts";
import { createdAt, keyOf } from "../api/objects.ts";
import type { Blocker } from "../model/blocker.ts";
import { type ClusterState, poolNameOf } from "../model/cluster-state.ts";
import { newClaim } from "../model/new-claim.ts";
import { movablePods, podsToProvision } from "../model/pods.ts";
import { lifetimeOf } from "../model/readiness.ts";
import type { Memory } from "../model/world.ts";
import { isAboveLimits } from "../scheduling/limits.ts";
import { ROUNDING } from "../scheduling/requests.ts";
import { schedule } from "../scheduling/schedule.ts";
import type { ExistingDestination, PlannedClaim, SchedulingPlan } from "../scheduling/types.ts";
import { groupBy, sum } from "../util/collections.ts";
import { count, someOf } from "../util/words.ts";
import { nodeBlockers } from "./blockers.ts";
import { budgetBlocker } from "./budgets/allowance.ts";
import type { BudgetReason } from "./budgets/rules.ts";
import { eligibilityOf } from "./consolidation/candidates.ts";
import {
  isOnSpot,
  nodeWeight,
  podWeight,
  requiredSavingOf,
  roundedSaving,
  whyNotWorthIt,
} from "./consolidation/cost.ts";
import { arrivals, emptyPlan, totalsOf } from "./consolidation/plan.ts";
import { consolidatableAt, consolidationPolicyOf } from "./consolidation/timer.ts";
import type { Candidate, ConsolidationMove } from "./consolidation/types.ts";
import { withDrafts } from "./placement.ts";
import type { Planning } from "./planning.ts";
import { isStatic, replicasOf } from "./replicas.ts";

/** Its binary search takes no longer prefix. */
const MOST_NODES_AT_ONCE = 101;
/** For one spot node to be replaced by another, so many sizes must be cheaper. */
const FEWEST_SPOT_SIZES = 15;
/** Its search has a limit of minutes. Ours counts nodes, so that a preview is repeatable. */
const MOST_SINGLE_NODES = 300;

interface Command extends Omit<ConsolidationMove, "cause" | "replacements"> {
  cause: ConsolidationMove["cause"] | "Drifted";
  replacements: Pick<PlannedClaim, "claim">[];
}

type Outcome =
  | { replacements: PlannedClaim[]; placements?: SchedulingPlan["placements"]; refusal?: undefined }
  | { refusal: Blocker };

export class Search {
  readonly plan = emptyPlan();
  /** A budget or a blocker that may pass keeps some node. */
  isWaiting = false;
  readonly #taken = new Map<NodePool, number>();
  readonly #waiting: Pod[];
  /** By Node, a pod that is on its way there. No method takes such a node. */
  readonly #nominated: Map<string, Pod>;
  /** Whether it is 1.14 or later. Only the use of `Balanced` shows that. */
  readonly #isNewer: boolean;
  readonly #terminating: Map<string | undefined, NodeClaim[]>;

  constructor(private readonly planning: Planning) {
    this.#waiting = podsToProvision(planning.state, planning.now);
    this.#nominated = arrivals(planning.placement).nominated;
    this.#terminating = groupBy(
      planning.state.claims.filter((claim) => isTrue(claim, "InstanceTerminating")),
      poolNameOf,
    );
    this.#isNewer = planning.pools.some((pool) => consolidationPolicyOf(pool) === "Balanced");
  }

  /** `chosen` are the nodes of the command that is to be checked again. */
  run(chosen: Memory["validations"]): Command[] {
    const { planning, plan } = this;
    const { state } = planning;
    const nominated = this.#nominated;
    const candidates = planning.claims.flatMap((claim) => {
      const pool = state.poolOf(claim);
      const found = pool ? eligibilityOf(planning.placement, claim, pool, nominated) : { kept: [] };
      plan.kept.set(
        keyOf(claim),
        "kept" in found ? found.kept : [{ reason: "Waiting", message: "upstream comes to other nodes first" }],
      );
      return "kept" in found ? [] : found.candidate;
    });
    // Up to 1.13 it takes the cheapest to disrupt first, and from 1.14 the best saving for that.
    const lifeLeft = (claim: NodeClaim) => 1 - Math.min((planning.now - createdAt(claim)) / lifetimeOf(claim.spec), 1);
    const rankOf = ({ claim, pods, price }: Candidate) =>
      this.#isNewer ? -price / nodeWeight(pods) : sum(state.podsOn(claim), podWeight) * lifeLeft(claim);
    const ranks = new Map(candidates.map((each) => [each, rankOf(each)]));
    candidates.sort((a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0));
    const [empty, others] = [true, false].map((isEmpty) =>
      candidates.filter(({ pods }) => (nodeWeight(pods) === 1) === isEmpty),
    ) as [Candidate[], Candidate[]];
    plan.eligible = { Empty: empty.length, Underutilized: others.length };
    for (const method of [
      () => this.#empty(empty.filter(({ name }) => chosen.get(name)?.cause === "Empty")),
      () =>
        this.#recheck(
          others.filter(({ name }) => chosen.get(name)?.cause === "Underutilized"),
          chosen.size,
        ),
      () => this.#empty(empty),
      () => this.#drift(),
      () => this.#multiNode(others),
      () => this.#singleNode(others),
    ]) {
      this.#taken.clear();
      const commands = method();
      for (const claim of commands.flatMap(({ claims }) => claims)) plan.kept.delete(keyOf(claim));
      if (commands.length > 0) return commands;
    }
    return [];
  }

  #empty(candidates: Candidate[]): Command[] {
    return candidates.filter((each) => this.#take(each, "Empty")).map((each) => this.#command("Empty", [each], []));
  }

  #recheck(nodes: Candidate[], expected: number): Command[] {
    if (expected === 0 || nodes.length < expected || !nodes.every((each) => this.#take(each, "Underutilized")))
      return [];
    const outcome = this.#consolidate(nodes);
    return outcome.refusal ? [] : [this.#command("Underutilized", nodes, outcome.replacements)];
  }

  /** The loop repeats at once after a command, so those of several passes are found together here. */
  #drift(): Command[] {
    const { planning } = this;
    const { now } = planning;
    let { state } = planning;
    const drifted = planning.claims
      .filter((claim) => isTrue(claim, "Drifted") && !state.isLeaving(claim))
      .map((claim) => ({ claim, pool: state.poolOf(claim), pods: movablePods(state, claim), price: 0 }))
      .sort(
        (a, b) =>
          Math.sign(a.pods.length) - Math.sign(b.pods.length) ||
          transitionOf(a.claim, "Drifted") - transitionOf(b.claim, "Drifted"),
      );
    const commands: Command[] = [];
    for (const { pool, ...node } of drifted) {
      const isBlocked =
        this.#nominated.has(node.claim.status?.nodeName ?? "") ||
        nodeBlockers(planning.state, node.claim, "Drifted", now).length > 0;
      this.isWaiting ||= isBlocked;
      if (!pool || isBlocked || !this.#take({ ...node, pool }, "Drifted", 0)) continue;
      const hasRoom = !planning.whyCannotLaunch(pool) && replicasOf(state, pool).room > 0;
      const outcome = isStatic(pool) ? undefined : this.#simulate([node], state);
      if (outcome ? outcome.refusal : !hasRoom) continue;
      const replacements = outcome && !outcome.refusal ? outcome.replacements : [{ claim: newClaim(pool) }];
      this.#take({ ...node, pool }, "Drifted");
      for (const [pod, place] of (outcome && !outcome.refusal && outcome.placements) || [])
        if (place.kind === "existing") this.#nominated.set(place.name, pod);
      commands.push(this.#command("Drifted", [{ ...node, pool }], replacements));
      state = withDrafts(
        state,
        replacements.map(({ claim }) => claim),
        now,
        state.claim(keyOf(node.claim)),
      );
    }
    return commands;
  }

  /** Only prefixes are tried, so one node near the front that cannot move defeats it. */
  #multiNode(candidates: Candidate[]): Command[] {
    const allowed = candidates.filter((each) => this.#take(each, "Underutilized")).slice(0, MOST_NODES_AT_ONCE);
    let best: Command[] = [];
    for (let [least, most] = [2, allowed.length]; least <= most; ) {
      const length = Math.floor((least + most) / 2);
      const outcome = this.#consolidate(allowed.slice(0, length));
      if (outcome.refusal) most = length - 1;
      else
        [best, least] = [[this.#command("Underutilized", allowed.slice(0, length), outcome.replacements)], length + 1];
    }
    return best;
  }

  #singleNode(candidates: Candidate[]): Command[] {
    const turns = [...groupBy(candidates, ({ pool }) => pool).values()].flatMap((own) =>
      own.map((node, turn) => ({ node, turn })),
    );
    for (const [at, { node }] of turns.sort((a, b) => a.turn - b.turn).entries()) {
      if (!this.#take(node, "Underutilized", 0)) continue;
      const outcome: Outcome =
        at < MOST_SINGLE_NODES
          ? this.#consolidate([node])
          : { refusal: { reason: "NotExamined", message: "the search is bounded" } };
      if (!outcome.refusal) return [this.#command("Underutilized", [node], outcome.replacements)];
      this.plan.kept.set(node.name, [outcome.refusal]);
    }
    return [];
  }

  /** Returns whether the pool's budget has room for the node, and counts it so many times. */
  #take({ claim, pool }: Pick<Candidate, "claim" | "pool">, reason: BudgetReason, times = 1): boolean {
    const [taken, allowance] = [this.#taken.get(pool) ?? 0, this.planning.allowance(pool, reason)];
    // Its Azure provider waits for a VM's deletion, so a node uses the budget until its VM is gone.
    const ending = this.#terminating.get(keyOf(pool))?.length ?? 0;
    const limit = allowance.rule?.limit(allowance.nodes + ending) ?? Infinity;
    const hasRoom = taken < Math.min(limit - allowance.users.length - ending, allowance.nodes);
    if (hasRoom) this.#taken.set(pool, taken + times);
    else if (taken === 0) {
      this.isWaiting = true;
      const blocker = budgetBlocker(allowance, this.planning.now);
      if (blocker && reason !== "Drifted") this.plan.kept.set(keyOf(claim), [blocker]);
    }
    return hasRoom;
  }

  /** All pods that need a node are placed along with these. So one that cannot leave a deleted node stops every pool. */
  #simulate(
    nodes: readonly Pick<Candidate, "claim" | "pods">[],
    state: ClusterState,
    mayTake = (_: NodeClaim) => true,
  ): Outcome {
    const { placement, now } = this.planning;
    const own = new Set(nodes.flatMap(({ pods }) => pods));
    const waiting = state === placement.state ? this.#waiting : podsToProvision(state, now);
    const plan = schedule({
      ...placement,
      state,
      pods: [...waiting, ...own],
      without: new Set(nodes.map(({ claim }) => keyOf(claim))),
      mayUse: ({ claim }, pod) => !claim || !own.has(pod) || mayTake(claim),
    });
    this.plan.effort += 50 + waiting.length + own.size + state.nodes.size / 8;
    const refused = (pod: Pod, why: () => string): Outcome => ({
      refusal: {
        reason: "Unschedulable",
        object: { kind: "Pod", name: keyOf(pod) },
        get message() {
          return `Not all pods would schedule, ${keyOf(pod)} => ${why()}`;
        },
      },
    });
    const stuck = plan.unschedulable.find(({ pod }) => pod.spec?.nodeName);
    if (stuck) return refused(stuck.pod, () => stuck.message);
    const early = [...own].find((pod) => (plan.placements.get(pod) as ExistingDestination).isStarting);
    if (early) {
      this.isWaiting = true;
      return refused(early, () => "it would be on a node that is not initialized");
    }
    const full = plan.claims.find(({ pool }) => isAboveLimits(state, pool));
    return full
      ? {
          refusal: {
            reason: "Limits",
            message: `NodePool ${keyOf(full.pool)} is above its limits, so upstream creates no NodeClaim`,
          },
        }
      : { replacements: plan.claims, placements: plan.placements };
  }

  #consolidate(nodes: readonly Candidate[]): Outcome {
    const { state, offerings, policy, now } = this.planning;
    // From 1.14, a node whose own `consolidateAfter` is still running takes no pods either.
    const isSettled = (claim: NodeClaim) => {
      const pool = state.poolOf(claim);
      const at = pool ? consolidatableAt(claim, pool) : 0;
      return at <= now || at === Infinity;
    };
    const outcome = this.#simulate(nodes, state, this.#isNewer ? isSettled : undefined);
    const refused = (message: string, reason: Blocker["reason"] = "Price"): Outcome => ({
      refusal: { reason, message },
    });
    if (outcome.refusal) return outcome;
    const [planned, ...more] = outcome.replacements;
    if (more.length > 0)
      return refused(`its pods would need ${more.length + 1} new nodes, and upstream launches at most one`);
    const price = sum(nodes, (node) => node.price);
    const [pool] = nodes.map((node) => node.pool);
    if (pool && consolidationPolicyOf(pool) === "Balanced") {
      const required = requiredSavingOf(
        { nodes, cost: 0, workloadsDown: [] },
        policy,
        totalsOf({ state, offerings, now }, pool),
      );
      const refusal = whyNotWorthIt(price - (planned?.hourlyPrice ?? 0), required);
      if (refusal) return { refusal };
    }
    if (!planned) return outcome;

    const all = planned.fallbacks;
    // A claim that allows both is pinned to spot.
    const capacityType = all.some(({ offering }) => offering.capacityType === "spot") ? "spot" : "on-demand";
    const isSpotToSpot = capacityType === "spot" && nodes.every(isOnSpot);
    if (isSpotToSpot && !policy.spotToSpot)
      return refused("SpotToSpotConsolidation is disabled, which is upstream's default");
    const sizes = all.filter(({ offering }) => offering.capacityType === capacityType);
    // To replace several nodes by one of their own size would be to delete the others.
    const isListed = ({ claim }: Candidate) =>
      sizes.some(({ instanceType }) => instanceType.name === claim.metadata.labels?.[Label.instanceType]);
    const below = Math.min(price, ...(nodes.length > 1 ? nodes.filter(isListed).map((node) => node.price) : []));
    const cheaper = sizes.filter(({ offering }) => (offering.price ?? Infinity) < below - ROUNDING);
    const [[first], names] = [cheaper, [...new Set(cheaper.map(({ instanceType }) => instanceType.name))]];
    if (!first) return refused("Can't replace with a cheaper node");
    if (isSpotToSpot && nodes.length === 1 && names.length < FEWEST_SPOT_SIZES)
      return refused(`only ${names.length} spot sizes are cheaper, and upstream needs ${FEWEST_SPOT_SIZES}`);
    const narrowed: Requirement[] = [
      { key: Label.instanceType, operator: "In", values: names },
      { key: Label.capacityType, operator: "In", values: [capacityType] },
    ];
    const { metadata, spec } = planned.claim;
    const claim = { metadata, spec: { ...spec, requirements: [...spec.requirements, ...narrowed] } };
    return {
      replacements: [
        { ...planned, claim, capacityType, ...first, fallbacks: cheaper, hourlyPrice: first.offering.price },
      ],
    };
  }

  #command(
    cause: Command["cause"],
    nodes: readonly Pick<Candidate, "claim" | "pool" | "pods" | "price">[],
    replacements: (PlannedClaim | Pick<PlannedClaim, "claim">)[],
  ): Command {
    const pods = nodes.flatMap((node) => node.pods);
    const bought = replacements.flatMap((each) => ("instanceType" in each ? each : []));
    const to =
      bought.length > 0 ? `a new ${someOf(bought.map(({ instanceType }) => instanceType.name))}` : "nodes that exist";
    return {
      ...{ cause, pods, replacements, workloadsDown: [], daemonSets: [], later: [], isLast: false, isBusy: false },
      pool: nodes[0]?.pool as NodePool,
      claims: nodes.map(({ claim }) => claim),
      hourlySaving:
        cause === "Drifted"
          ? undefined
          : roundedSaving(sum(nodes, ({ price }) => price) - sum(bought, ({ hourlyPrice = NaN }) => hourlyPrice)),
      message:
        cause === "Empty"
          ? "it has no pods but those of DaemonSets"
          : `moving ${count(pods.length, "pod")} from ${count(nodes.length, "node")} to ${to}`,
    };
  }
}
