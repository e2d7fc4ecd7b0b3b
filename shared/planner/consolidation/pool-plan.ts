// The moves of one pool, within its budgets.

import { findCondition, isTrue } from "../../api/conditions.ts";
import { Label } from "../../api/names.ts";
import type { NodePool } from "../../api/objects.ts";
import { keyOf } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import { MINUTE } from "../../util/clock.ts";
import { getOrCreate, groupBy, memoized, sum } from "../../util/collections.ts";
import type { Steps } from "../../util/steps.ts";
import { count, dollars, someOf } from "../../util/words.ts";
import { type Allowance, allowanceOf, budgetBlocker } from "../budgets/allowance.ts";
import type { BudgetReason } from "../budgets/rules.ts";
import { isMarkedForLater } from "./candidates.ts";
import { isOnSpot, roundedSaving, whyNeverWorthIt } from "./cost.ts";
import { daemonSetsLackingRoom, describeLack, whyNotMakeRoom } from "./daemon-sets.ts";
import { leastPriceFor } from "./estimate.ts";
import { bounded, search } from "./search.ts";
import type { Option, RemovalSimulation } from "./simulation.ts";
import type { Candidate, ConsolidationMove, ConsolidationPlan } from "./types.ts";

/** A search looks at no more of a pool's nodes than this. */
const WINDOW = 200;
/** Each round begins so many nodes further on. */
const ROTATION = 10;
const MOST_EMPTY = 100;
const MOST_MAKING_ROOM = 10;
/** A move that takes longer is stuck on something, and no longer holds up the next. */
const MOVE_HOLDS_POOL_MS = 10 * MINUTE;
/** With more pods than this on their way to nodes, the room that they will leave is anyone's guess. */
const MOST_ARRIVING = 1000;

/** For each node of a busy pool, whose best layout of this moment will not be that of the next. It is some three simulations. */
const BUSY_EFFORT = 600;

export class PoolPlan {
  /** Nodes in this plan's moves. They use up every budget, whatever their reason. */
  #taken = 0;
  readonly #allowances = new Map<BudgetReason, Allowance>();

  constructor(
    private readonly simulation: RemovalSimulation,
    private readonly pool: NodePool,
    private readonly candidates: ReadonlyMap<ConsolidationMove["cause"], readonly Candidate[]>,
    private readonly plan: ConsolidationPlan,
  ) {}

  removeEmpty(): void {
    const empty = (this.candidates.get("Empty") ?? []).toSorted((a, b) => (b.price || 0) - (a.price || 0));
    const allowed = this.#allowed("Empty");
    // One move for each, so that a pod that lands on one of them saves only that one.
    for (const node of empty.slice(0, Math.min(allowed, MOST_EMPTY))) {
      const option = {
        nodes: [node],
        replacements: [],
        destinations: new Set<string>(),
        workloadsDown: [],
        saving: this.simulation.savedBy([node]),
      };
      this.#add("Empty", option, "it has no pods but those of DaemonSets");
    }
    this.#keep(empty.slice(allowed), this.#budget("Empty"));
    this.#keep(empty.slice(MOST_EMPTY, allowed), {
      reason: "Waiting",
      message: "is empty, and is removed after the others",
    });
  }

  /** It is a consolidation, of a node that is as good as drifted. So the budgets for both must allow it. */
  *makeRoomForDaemonSets(): Steps<void> {
    const { state, round = 0 } = this.simulation.request;
    for (const [at, node] of rotated(this.candidates.get("DaemonSetRoom") ?? [], round * MOST_MAKING_ROOM).entries()) {
      const lacking = daemonSetsLackingRoom(state, node.node);
      const why = describeLack(lacking);
      const closed = (["Drifted", "Underutilized"] as const).find((reason) => this.#allowed(reason) === 0);
      let kept: Blocker | undefined = { reason: "Waiting", message: "other nodes are removed first" };
      if (closed) kept = this.#budget(closed);
      else if (at < MOST_MAKING_ROOM && !this.simulation.isSpokenFor(node.node)) {
        const option = yield* this.simulation.remove([node], { atAnyPrice: true });
        kept = option.refusal ?? whyNotMakeRoom(state, node, option.replacements);
        const daemonSets = lacking.map(({ daemonSet }) => keyOf(daemonSet));
        if (!kept) this.#add("DaemonSetRoom", option, why, { daemonSets });
      }
      if (kept) this.#keep([node], { ...kept, message: `${why}, but ${kept.message}` });
    }
  }

  *consolidate(mostEffort: number): Steps<void> {
    const { simulation } = this;
    const all = this.candidates.get("Underutilized") ?? [];
    if (all.length === 0) return;
    const wait = this.#whyWait();
    if (wait) return this.#keep(all, { reason: "Waiting", message: wait });

    const start = simulation.effort;
    const effort = Math.min(mostEffort, simulation.isBusy(this.pool) ? BUSY_EFFORT * all.length : Infinity);
    this.#keep(all, { reason: "NotExamined", message: "the search is bounded, and has not come to it this time" });
    for (const each of all.filter(({ node }) => simulation.isSpokenFor(node)))
      this.#keep([each], simulation.forTrend.has(each.node.metadata.name) ? AWAITS_GROWTH : RECEIVES_PODS);
    const ranked = mostWastefulFirst(all.filter((each) => !simulation.isSpokenFor(each.node) && this.#mayPay(each)));
    const examined = windowOf(ranked, simulation.request.round ?? 0);
    const alone = new Map<Candidate, Option>();
    for (const node of examined) {
      if (alone.size > 0 && simulation.effort - start > effort / 3) break;
      if (this.#isFull(node) && !this.#isOfWrongShape(node)) {
        this.#keep([node], keptAsFull(node, `Can't replace with a node that costs ${this.#leastPercentIfFull}% less`));
        continue;
      }
      const option = yield* this.#alone(node);
      alone.set(node, option);
      if (option.refusal) this.#keep([node], option.refusal);
    }

    // The commands do not know the round, so it must not break ties.
    const window = ranked.filter((node) => examined.has(node));
    const singles = window.flatMap((node) => alone.get(node) ?? []).filter(({ refusal }) => !refusal);
    const movable = window.filter((node) => !alone.get(node)?.stuck.length);
    const merges = yield* this.#mergesOfFullNodes(movable, singles, start + effort / 2);
    const mayGoThoughFull = new Set([...singles, ...merges].flatMap(({ nodes }) => nodes));
    const nodes = movable.filter((node) => !this.#isFull(node) || mayGoThoughFull.has(node));
    if (nodes.length === 0) return;
    // Of the nodes outside the pool, only those that have shown that they take its pods count as room.
    const elsewhere = window.flatMap((node) => [...(alone.get(node)?.destinations ?? [])]);
    const hosts = new Set([
      ...(simulation.context.hosts.get(this.pool) ?? []).filter((host) => !simulation.isSpokenFor(host)),
      ...elsewhere.flatMap((name) => simulation.request.state.nodes.get(name) ?? []),
    ]);
    const allowed = this.#allowed("Underutilized");
    const { layout, step } = yield* search({
      simulation,
      nodes,
      hosts: [...hosts],
      singles,
      merges,
      allowed,
      effortLimit: start + effort,
    });

    for (const option of singles)
      this.#keep(option.nodes, step ? STAYS_FOR_OTHERS : this.#budget("Underutilized", option));
    if (layout) this.#keep(layout.nodes, this.#budget("Underutilized", layout));
    if (!step) return;
    const inTurn = step.option.nodes.length < allowed ? "" : `, as budgets allow ${count(allowed, "node")} at a time`;
    this.#keep(step.later, { reason: "Waiting", message: `is removed in a later step${inTurn}` });
    this.#add("Underutilized", step.option, describe(step.option), {
      later: step.later.map(({ claim }) => claim),
      isLast: step.option === layout && window.length === all.length,
    });
  }

  /** Most nodes of a busy pool cost less than their evictions would. They are given that reason, and not simulated. */
  #mayPay(node: Candidate): boolean {
    const why =
      this.simulation.isBusy(this.pool) &&
      whyNeverWorthIt(this.simulation.savedBy([node]), this.simulation.costs.ofEvicting([node]));
    if (why) this.#keep([node], why);
    return !why;
  }

  /** A full node is no waste of room, so its pods are not squeezed in elsewhere. It may still be of too expensive a kind. */
  *#alone(node: Candidate): Steps<Option> {
    if (!this.#isFull(node)) return yield* this.simulation.remove([node]);
    const option = yield* this.simulation.remove([node], { onto: "new" });
    if (option.stuck.length > 0 || this.#paysThoughFull(option)) return option;
    const least = this.#leastPercentIfFull;
    const why = option.refusal?.message ?? `would save ${dollars(option.saving)}, less than ${least}% of its price`;
    return { ...option, refusal: keptAsFull(node, why) };
  }

  /** Full nodes of the wrong shape may save only together. All are tried, then those that are alike. */
  *#mergesOfFullNodes(nodes: readonly Candidate[], singles: readonly Option[], effortLimit: number): Steps<Option[]> {
    const held = nodes.filter((node) => this.#isFull(node) && !singles.some((each) => each.nodes.includes(node)));
    if (held.length === 0) return [];
    const kindOf = (node: Candidate) =>
      `${node.claim.metadata.labels?.[Label.instanceType]} ${node.fullest.resource} ${this.#isOfWrongShape(node)}`;
    const alike = groupBy(held, kindOf);
    const groups = [...alike.values()].filter(({ length }) => length < nodes.length);
    const merges: Option[] = [];
    for (const group of [nodes, ...groups].filter(({ length }) => length > 1)) {
      const going = bounded(group);
      if (!this.#mayPayThoughFull(going)) continue;
      const first = yield* this.simulation.remove(going, { onto: "new" });
      // Not every node has been tried alone, so some may turn out only now to have a pod that cannot move.
      const rest = going.filter((node) => !first.stuck.includes(node));
      const isRetried = first.stuck.length > 0 && rest.length > 1;
      const option = isRetried ? yield* this.simulation.remove(rest, { onto: "new" }) : first;
      if (this.#paysThoughFull(option)) merges.push(option);
      if (this.simulation.effort > effortLimit) break;
    }
    return merges;
  }

  /** Its pods would cost enough less on a share of a node of another size. */
  readonly #isOfWrongShape = memoized((node: Candidate) => this.#mayPayThoughFull([node]));

  /** By a bound on the price, which costs far less than a simulation. */
  #mayPayThoughFull(nodes: readonly Candidate[]): boolean {
    const mostToPay = sum(nodes, ({ price }) => price) * (1 - this.#leastPercentIfFull / 100);
    return leastPriceFor(this.simulation.request, nodes) <= mostToPay;
  }

  #paysThoughFull({ nodes, replacements, saving, refusal }: Option): boolean {
    const returnsToSpot = !nodes.some(isOnSpot) && replacements.every(({ capacityType }) => capacityType === "spot");
    return !refusal && (returnsToSpot || saving >= (sum(nodes, ({ price }) => price) * this.#leastPercentIfFull) / 100);
  }

  get #leastPercentIfFull(): number {
    const { fullMinSavingPercent, minSavingPercent } = this.simulation.request.thresholds;
    return Math.max(fullMinSavingPercent, minSavingPercent);
  }

  #isFull({ fullest }: Candidate): boolean {
    return Math.min(fullest.percent, fullest.poolPercent) >= this.simulation.request.thresholds.fullPercent;
  }

  /** Between its eviction and its successor's binding a pod is on no node, so the room that it will take looks free. */
  #whyWait(): string | undefined {
    const { request, context } = this.simulation;
    const moving = request.state.claimsOf(this.pool).filter((claim) => {
      const condition = findCondition(claim, "DisruptionReason");
      return (
        condition?.reason === "Underutilized" &&
        !isTrue(claim, "InstanceTerminating") &&
        request.now < Date.parse(condition.lastTransitionTime) + MOVE_HOLDS_POOL_MS
      );
    });
    if (moving.length > 0) return `waits until the pods of ${someOf(moving.map(keyOf), 3)} have moved`;
    const { length } = context.arriving;
    return length > MOST_ARRIVING ? `waits until ${length} pods have found their nodes` : undefined;
  }

  #allowed(reason: BudgetReason): number {
    return Math.max(this.#allowance(reason).allowed - this.#taken, 0);
  }

  #allowance(reason: BudgetReason): Allowance {
    const { state, now } = this.simulation.request;
    return getOrCreate(this.#allowances, reason, () => allowanceOf(state, this.pool, reason, now));
  }

  #budget(reason: BudgetReason, held?: Option): Blocker {
    const { name } = this.pool.metadata;
    const allowed = this.#allowed(reason);
    const why = budgetBlocker(this.#allowance(reason), this.simulation.request.now)?.message;
    const nodes = allowed > 0 ? `only ${count(allowed, "node")}` : "no more nodes";
    const limit = `the budgets of NodePool "${name}" allow ${nodes} to be removed as ${reason} now${why ? ` (${why})` : ""}`;
    const others = held && held.nodes.length > 1 ? ` with ${count(held.nodes.length - 1, "other")}` : "";
    const message = held ? `removing it${others} would save ${dollars(held.saving)}, but ${limit}` : limit;
    return { reason: "Budget", message, object: { kind: "NodePool", name } };
  }

  #keep(nodes: readonly Candidate[], kept: Blocker): void {
    for (const { name } of nodes) this.plan.kept.set(name, [kept]);
  }

  #add(
    cause: ConsolidationMove["cause"],
    option: Pick<Option, "nodes" | "replacements" | "destinations" | "workloadsDown" | "saving">,
    message: string,
    more: Partial<ConsolidationMove> = {},
  ): void {
    const { nodes, replacements, workloadsDown, saving } = option;
    this.simulation.commit(option);
    this.#taken += nodes.length;
    for (const { name } of nodes) this.plan.kept.delete(name);
    this.plan.moves.push({
      cause,
      pool: this.pool,
      claims: nodes.map(({ claim }) => claim),
      replacements,
      pods: nodes.flatMap(({ pods }) => pods),
      hourlySaving: cause === "DaemonSetRoom" ? undefined : roundedSaving(saving),
      message,
      workloadsDown: [...workloadsDown],
      daemonSets: [],
      later: [],
      isLast: false,
      isBusy: this.simulation.isBusy(this.pool),
      ...more,
    });
  }
}

const RECEIVES_PODS: Blocker = { reason: "Waiting", message: "is to take the pods of a node that will be removed" };
const AWAITS_GROWTH: Blocker = { reason: "Waiting", message: "keeps its room while its NodePool is growing" };
const STAYS_FOR_OTHERS: Blocker = {
  reason: "Waiting",
  message: "could be removed, but removing other nodes saves more",
};

const keptAsFull = ({ fullest }: Candidate, why: string): Blocker => ({
  reason: "Full",
  message: `${why}; ${Math.round(fullest.percent)}% of its ${fullest.resource} is requested`,
});

/** The nodes of an unfinished layout come before all others. */
function mostWastefulFirst(nodes: readonly Candidate[]): Candidate[] {
  const waste = ({ price, fullest, pods }: Candidate) => (price * (100 - fullest.percent)) / (1 + pods.length);
  return nodes.toSorted(
    (a, b) => Number(isMarkedForLater(b.node)) - Number(isMarkedForLater(a.node)) || waste(b) - waste(a),
  );
}

/** The first nodes alternate with a different few each round. */
function windowOf(ranked: readonly Candidate[], round: number): Set<Candidate> {
  const others = rotated(ranked, round * ROTATION);
  const mixed = new Set(ranked.slice(0, WINDOW).flatMap((node, at) => [node, others[at] ?? node]));
  return new Set([...mixed].slice(0, WINDOW));
}

const rotated = <Item>(items: readonly Item[], by: number): Item[] => [
  ...items.slice(by % items.length),
  ...items.slice(0, by % items.length),
];

function describe({ nodes, replacements, destinations }: Option): string {
  const bought = [
    ...groupBy(replacements, ({ instanceType, capacityType }) => `${instanceType.name} (${capacityType})`),
  ];
  const places = [
    ...(destinations.size > 0 ? [count(destinations.size, "existing node")] : []),
    ...bought.map(([offering, { length }]) => `${length} new ${offering}`),
  ];
  const pods = count(
    sum(nodes, ({ pods }) => pods.length),
    "pod",
  );
  return `moving ${pods} from ${count(nodes.length, "node")} to ${someOf(places)}`;
}
