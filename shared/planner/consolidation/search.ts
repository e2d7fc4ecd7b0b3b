// Which of a pool's nodes should go. Taking the first move that pays, again and again, moves the same pods many times.
// So this looks for the best final layout first, and only then for the largest step towards it that budgets allow.

import type { Node, PodDisruptionBudget } from "../../api/objects.ts";
import { groupBy } from "../../util/collections.ts";
import type { Steps } from "../../util/steps.ts";
import { changesTo } from "./changes.ts";
import { estimate, gainOf, plus, type Totals } from "./estimate.ts";
import type { Option, RemovalSimulation, RemovalTerms } from "./simulation.ts";
import type { Candidate } from "./types.ts";

const MOST_NODES = 100;
const MOST_PODS = 1500;
/** How far down the ranking to try: shares of the length that the estimate likes best, and then of the rest. */
const SHORTER_PREFIXES = [1, 0.8, 0.5, 0.25];
const LONGER_PREFIXES = [0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1];

/** The search ends when this many of the most promising changes in a row bring nothing. With a move to make, it tries harder. */
const PATIENCE = { idle: 24, moving: 60 };
/**
 * In steps, deleting is preferred to a layout with new nodes if it gains this share of what that would. Without this, a
 * scale-down under a budget of 10% evicts about a third more pods.
 */
const DELETING_IS_ENOUGH = 0.7;

export interface Search {
  simulation: RemovalSimulation;
  /** Of one pool. */
  nodes: readonly Candidate[];
  /** All nodes that could take their pods. */
  hosts: readonly Node[];
  /** The options of one node that are known to pay. */
  singles: readonly Option[];
  /** Those of several nodes, all with replacements. */
  merges: readonly Option[];
  /** How many nodes may go now. */
  allowed: number;
  /** The simulation's effort at which to stop looking for something better. */
  effortLimit: number;
}

export interface Step {
  option: Option;
  /** The rest of the layout's nodes. */
  later: Candidate[];
}

/** With a layout and no step, budgets allow fewer nodes at once than any move needs. */
export function* search(input: Search): Steps<{ layout?: Option; step?: Step }> {
  const { simulation, singles, allowed } = input;
  const isCut = allowed < input.nodes.length;
  const effortLimit = isCut ? (simulation.effort + input.effortLimit) / 2 : input.effortLimit;
  let layout = yield* bestLayout({ ...input, effortLimit }, MOST_NODES, {});
  if (!layout || allowed === 0) return { layout };

  if (layout.nodes.length > allowed && layout.replacements.length > 0) {
    // In small steps each node would get a small replacement of its own, which is not the layout that was found.
    const deletions = singles.filter(({ replacements }) => replacements.length === 0);
    const deleting = yield* bestLayout({ ...input, singles: deletions }, MOST_NODES, { onto: "existing" });
    if (deleting && deleting.net >= layout.net * DELETING_IS_ENOUGH) layout = deleting;
  }
  const option = yield* firstStep(simulation, layout, allowed);
  if (option) return { layout, step: { option, later: layout.nodes.filter((node) => !option.nodes.includes(node)) } };
  const detour = yield* bestLayout(input, allowed, {});
  return { layout, step: detour && { option: detour, later: [] } };
}

/** The step's pods go only to nodes that stay, and it must pay by itself: the next one may never come. */
function* firstStep(simulation: RemovalSimulation, layout: Option, allowed: number): Steps<Option | undefined> {
  const { nodes } = layout;
  const avoid = new Set(nodes.map(({ node }) => node.metadata.name));
  // Nodes that all wait for one PDB would be half drained for long. But that is no reason to buy smaller ones.
  const unhindered = withinPdbs(simulation, nodes);
  if (unhindered.length < nodes.length && layout.replacements.length === 0) {
    const option = yield* simulation.remove(unhindered.slice(0, allowed), { avoid, onto: "existing" });
    if (!option.refusal) return option;
  }
  if (nodes.length <= allowed) return layout;
  const onto = layout.replacements.length === 0 ? "existing" : undefined;
  // In a busy pool the next step may never come, so the most expensive nodes get a chance to be first.
  const isBusy = nodes.some(({ pool }) => simulation.isBusy(pool));
  const options: Option[] = [];
  for (const order of isBusy ? [nodes, nodes.toSorted((a, b) => b.price - a.price)] : [nodes]) {
    for (let size = allowed; size >= 1; size = Math.floor(size / 2)) {
      const option = yield* simulation.remove(order.slice(0, size), { avoid, onto });
      if (option.refusal) continue;
      options.push(option);
      break;
    }
  }
  return options.sort((a, b) => b.net - a.net)[0];
}

/** The first node, and those others with which no PDB has more pods evicted than it lets go now. */
function withinPdbs({ request: { state } }: RemovalSimulation, nodes: readonly Candidate[]): Candidate[] {
  const taken = new Map<PodDisruptionBudget, number>();
  return nodes.filter(({ pods }, at) => {
    const needed = [
      ...groupBy(
        pods.flatMap((pod) => state.pdbsOf(pod)),
        (pdb) => pdb,
      ),
    ].map(([pdb, { length }]) => [pdb, (taken.get(pdb) ?? 0) + length] as const);
    if (at > 0 && needed.some(([pdb, total]) => total > (pdb.status?.disruptionsAllowed ?? 0))) return false;
    for (const [pdb, total] of needed) taken.set(pdb, total);
    return true;
  });
}

/** The set of at most `most` nodes whose removal gains most, as far as a bounded search can tell. */
function* bestLayout(input: Search, most: number, terms: RemovalTerms): Steps<Option | undefined> {
  const { simulation, hosts, singles, effortLimit } = input;
  const { ranked, net } = estimate(simulation, input.nodes, hosts);
  yield;
  const tried = new Set<string>();
  const stuck = new Set<Candidate>();
  const known = [...singles, ...input.merges.filter(({ nodes }) => !terms.onto && nodes.length <= most)];
  let best = known.reduce<Option | undefined>((a, b) => (a && a.net >= b.net ? a : b), undefined);

  function* attempt(wanted: Iterable<Candidate>): Steps<"better" | "worse" | "skipped"> {
    const chosen = new Set(wanted);
    const nodes = bounded(
      ranked.map(({ node }) => node).filter((node) => chosen.has(node) && !stuck.has(node)),
      most,
    );
    const key = nodes.map(({ name }) => name).join();
    if (nodes.length < 2 || tried.has(key) || (tried.size > 0 && simulation.effort >= effortLimit)) return "skipped";
    tried.add(key);
    const option = yield* simulation.remove(nodes, { ...terms, toBeat: best?.net });
    if (!option.refusal && option.net > (best?.net ?? -Infinity)) {
      best = option;
      return "better";
    }
    // When nothing may be bought, a pod is left over because the set is too large, and not through its node's fault.
    if (terms.onto || option.stuck.length === 0 || option.stuck.length > nodes.length / 2) return "worse";
    for (const node of option.stuck) stuck.add(node);
    return yield* attempt(nodes);
  }

  const prefixes: Totals[] = [[]];
  for (const { totals } of ranked.slice(0, most)) prefixes.push(plus(prefixes.at(-1) ?? [], totals));
  // Without purchases, what counts is the longest prefix that the spare room covers.
  const worth = (totals: Totals) => (terms.onto && net(totals) < gainOf(totals) ? -Infinity : net(totals));
  const estimates = prefixes.map(worth);
  const promising = estimates.indexOf(Math.max(...estimates));
  // The estimate favours tight layouts, which kube-scheduler may not follow. Replacing more nodes leaves it less to get wrong.
  const longer = LONGER_PREFIXES.map((share) => promising + share * (estimates.length - 1 - promising));
  for (const length of [...SHORTER_PREFIXES.map((share) => promising * share), ...longer].map(Math.round)) {
    if ((estimates[length] ?? 0) > (best?.net ?? 0)) yield* attempt(ranked.slice(0, length).map(({ node }) => node));
  }
  yield* attempt(singles.flatMap(({ nodes }) => nodes));

  for (let isImproving = true; isImproving && simulation.effort < effortLimit; ) {
    const toBeat = best?.net ?? 0;
    const open = ranked.filter(({ node }) => !stuck.has(node));
    const changes = changesTo(new Set(best?.nodes), open, most, worth);
    yield;
    isImproving = false;
    let misses = 0;
    for (const { nodes } of changes.filter(({ expected }) => expected > toBeat)) {
      const result = yield* attempt(nodes());
      isImproving = result === "better";
      if (
        isImproving ||
        (result === "worse" && ++misses === PATIENCE[best ? "moving" : "idle"]) ||
        simulation.effort >= effortLimit
      )
        break;
    }
  }
  return best;
}

/** The first nodes, as many as one move may take. */
export function bounded(nodes: readonly Candidate[], most = MOST_NODES): Candidate[] {
  let pods = 0;
  return nodes.slice(0, most).filter((node) => {
    pods += node.pods.length;
    return pods <= MOST_PODS;
  });
}
