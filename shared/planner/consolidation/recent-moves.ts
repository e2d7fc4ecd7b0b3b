// What consolidation has lately done to a pool, and what it leaves alone because a move went wrong.
// It is kept in an annotation of the pool, so that neither a restart nor a new leader repeats a mistake.

import * as z from "zod/mini";
import { initializedAt } from "../../api/conditions.ts";
import { Label, ours } from "../../api/names.ts";
import {
  createdAt,
  jsonAnnotation,
  keyOf,
  type NodeClaim,
  type NodePool,
  namesOf,
  type Pod,
} from "../../api/objects.ts";
import { isBufferPod, workloadOf } from "../../api/pods.ts";
import { type ClusterState, replacedBy } from "../../model/cluster-state.ts";
import { countByWorkload, isMovable } from "../../model/pods.ts";
import type { Offerings } from "../../model/prices.ts";
import { claimsBoughtFor } from "../../scheduling/nominations.ts";
import { Ledger } from "../../scheduling/prices.ts";
import { coresOf } from "../../scheduling/requests.ts";
import { backoffMs, DAY, MINUTE, SECOND, timestamp } from "../../util/clock.ts";
import { memoized } from "../../util/collections.ts";
import { count, someOf } from "../../util/words.ts";
import { hardestFirst } from "../drain.ts";
import { daemonSetsLackingRoom } from "./daemon-sets.ts";
import type { ConsolidationMove } from "./types.ts";
import { podsOfWorkloads } from "./workloads.ts";

export const RECENT_MOVES_ANNOTATION = ours("consolidation");

const MOVE_REMEMBERED_MS = 30 * MINUTE;
/** A purchase later than this after a move began is not put down to it. */
const AFTERMATH_MS = 20 * MINUTE;
const LONGEST_HOLD_MS = DAY;
/** An object's annotations may take 256 kB together. These keep ours under a quarter of that. */
const MOST = { moves: 5, workloads: 100, offerings: 40, holds: 100 };

const time = z.iso.datetime();
const recentMove = z.object({
  at: time,
  claims: z.array(z.string()),
  replacements: z.array(z.string()),
  /** What the replacements could be launched as, as `size/capacity type`. */
  offerings: z.array(z.string()),
  /** Those that were evicted from, with the number of pods that each had in the cluster. */
  workloads: z.record(z.string(), z.number()),
  daemonSets: z.array(z.string()),
  hourlySaving: z.optional(z.number()),
  isLast: z.boolean(),
  /** Set once it is known to have gone wrong, so that it counts once. */
  failed: z.optional(z.boolean()),
});
const hold = z.object({
  failures: z.int().check(z.minimum(1)),
  until: time,
  because: z.string(),
  /** A move that saves more is not held: it would pay even if the same had to be bought again. */
  upToSaving: z.optional(z.number()),
});
const recentMovesSchema = z.object({ moves: z.array(recentMove), holds: z.record(z.string(), hold) });

export type RecentMoves = z.infer<typeof recentMovesSchema>;
type RecentMove = z.infer<typeof recentMove>;
export type Hold = z.infer<typeof hold>;
type Subject = "nodeclaim" | "workload" | "offering" | "daemonset";

/** Something to leave alone for a while. */
export interface NewHold {
  subject: Subject;
  names: string[];
  because: string;
  upToSaving?: number;
}

export const recentMovesOf = memoized(
  (pool: NodePool): RecentMoves =>
    jsonAnnotation(pool, RECENT_MOVES_ANNOTATION, recentMovesSchema) ?? { moves: [], holds: {} },
);

export const hasHolds = memoized((pool: NodePool): boolean => Object.keys(recentMovesOf(pool).holds).length > 0);

export function activeHold(pool: NodePool, subject: Subject, name: string | undefined, now: number): Hold | undefined {
  const found = recentMovesOf(pool).holds[`${subject}:${name}`];
  return found && now < Date.parse(found.until) ? found : undefined;
}

export const offeringName = (size: string, capacityType: string): string => `${size}/${capacityType}`;

const isSince = (object: Pod | NodeClaim, { at }: RecentMove) => createdAt(object) >= Date.parse(at);

/** Whether a recent move has brought the workload, with as many pods as it has now, to what was to be the final layout. */
export const hasJustSettled = (pool: NodePool, workload: string, replicas: number | undefined, now: number): boolean =>
  recentMovesOf(pool).moves.some(
    (move) =>
      move.isLast &&
      !move.failed &&
      replicas !== undefined &&
      move.workloads[workload] === replicas &&
      isRecent(move, now),
  );

const isRecent = ({ at }: RecentMove, now: number) => now < Date.parse(at) + MOVE_REMEMBERED_MS;

/** With one more move, which began at `startedAt`. `replacements` are the claims that were created for it. */
export function withMove(
  recent: RecentMoves,
  move: ConsolidationMove,
  { state, replacements, startedAt }: { state: ClusterState; replacements: readonly NodeClaim[]; startedAt: number },
): RecentMoves {
  // If not all fit, those are kept that are likeliest to be left without room.
  const workloads = [...countByWorkload(move.pods.toSorted(hardestFirst)).keys()].slice(0, MOST.workloads);
  const offerings = move.replacements.flatMap(({ claim, instanceType, capacityType }) => {
    const listed = claim.spec.requirements.findLast(({ key }) => key === Label.instanceType)?.values ?? [];
    return [instanceType.name, ...listed].map((size) => offeringName(size, capacityType));
  });
  const remembered: RecentMove = {
    at: timestamp(startedAt),
    claims: namesOf(move.claims),
    replacements: namesOf(replacements),
    offerings: [...new Set(offerings)].slice(0, MOST.offerings),
    workloads: Object.fromEntries(countByWorkload(podsOfWorkloads(state, workloads))),
    daemonSets: move.daemonSets,
    hourlySaving: move.hourlySaving,
    isLast: move.isLast,
  };
  return pruned({ ...recent, moves: [...recent.moves, remembered] }, startedAt);
}

export interface ReviewInput {
  state: ClusterState;
  offerings: Offerings;
  now: number;
  /** The length of a first hold. Each further one is twice as long. */
  backoffMs: number;
}

/** Looks at how the pool's recent moves turned out. Undefined when there is nothing new to remember. */
export function reviewMoves(
  pool: NodePool,
  input: ReviewInput,
): { recent: RecentMoves; newHolds: NewHold[] } | undefined {
  const before = recentMovesOf(pool);
  const newHolds: NewHold[] = [];
  const moves = before.moves.map((move) => {
    if (move.failed || !isRecent(move, input.now)) return move;
    const found = calledOff(move, pool, input) ?? ledToPurchase(move, input) ?? stillLacksRoom(move, input);
    newHolds.push(...(found ?? []));
    return found ? { ...move, failed: true } : move;
  });
  if (newHolds.length === 0) return undefined;

  const holds = { ...pruned(before, input.now).holds };
  for (const { subject, names, because, upToSaving } of newHolds) {
    for (const key of names.map((name) => `${subject}:${name}`)) {
      const failures = (holds[key]?.failures ?? 0) + 1;
      // A move is often called off for a passing reason, such as a pod that came at the wrong moment.
      const counted = subject === "nodeclaim" ? failures - 1 : failures;
      const holdMs = counted > 0 ? backoffMs(counted, input.backoffMs, LONGEST_HOLD_MS) + SECOND : 0;
      holds[key] = { failures, until: timestamp(input.now + holdMs), because, upToSaving };
    }
  }
  return { recent: pruned({ moves, holds }, input.now), newHolds };
}

function calledOff(move: RecentMove, pool: NodePool, { state, offerings }: ReviewInput): NewHold[] | undefined {
  const remaining = move.claims.flatMap((name) => state.claim(name) ?? []);
  if (remaining.length === 0 || remaining.some((claim) => state.isLeaving(claim))) return undefined;
  const instanceTypes = offerings.get(state.classNameOf(pool) ?? "") ?? [];
  const unavailable = new Set(
    instanceTypes.flatMap(({ name, offerings }) =>
      offerings.filter(({ available }) => !available).map(({ capacityType }) => offeringName(name, capacityType)),
    ),
  );
  const soldOut = move.offerings.filter((offering) => unavailable.has(offering));
  const names = namesOf(remaining);
  return [
    { subject: "nodeclaim", names, because: "a move was called off" } as const,
    { subject: "offering", names: soldOut, because: "it was sold out when a move needed it" } as const,
  ].filter(({ names }) => names.length > 0);
}

/** Nodes that had to be bought for the evicted pods after all, and cost half of what the move was to save or more. */
function ledToPurchase(move: RecentMove, { state, offerings, now }: ReviewInput): NewHold[] | undefined {
  if (move.hourlySaving === undefined) return undefined;
  const bought = state.claims.filter(
    (claim) =>
      isSince(claim, move) &&
      createdAt(claim) < Date.parse(move.at) + AFTERMATH_MS &&
      now - (initializedAt(claim) ?? now) < MINUTE &&
      replacedBy(claim).length === 0 &&
      state.poolOf(claim)?.spec.replicas === undefined &&
      !isReplacement(state, claim),
  );
  if (bought.length === 0) return undefined;

  const pods = podsOfWorkloads(state, Object.keys(move.workloads));
  const replicas = countByWorkload(pods);
  // A workload that has grown since would have needed a node anyway.
  const hasNotGrown = (workload = "") => (replicas.get(workload) ?? 0) <= (move.workloads[workload] ?? 0);
  const successors = pods.filter((pod) => isSince(pod, move) && hasNotGrown(workloadOf(pod)));
  // The evicted pods may have taken a CapacityBuffer's room.
  const spare = pods.some((pod) => !isBufferPod(pod) && !hasNotGrown(workloadOf(pod)))
    ? []
    : state.pods.filter(isBufferPod);
  const isServedBy = (claim: NodeClaim) => (pod: Pod) =>
    pod.spec?.nodeName ? pod.spec.nodeName === claim.status?.nodeName : claimsBoughtFor(state, pod).includes(claim);
  // So may pods that came for another reason. Some are soon gone again, so only a fresh purchase is judged.
  const isSuccessor = new Set(successors);
  const newcomersBefore = (claim: NodeClaim) =>
    state.pods.filter(
      (pod) =>
        isSince(pod, move) &&
        createdAt(pod) <= createdAt(claim) &&
        isMovable(pod) &&
        !isBufferPod(pod) &&
        !isSuccessor.has(pod) &&
        state.poolOf(state.nodes.get(pod.spec?.nodeName ?? "") ?? claim) === state.poolOf(claim),
    );
  const purchases = bought
    .map((claim) => ({
      claim,
      served: spare.some(isServedBy(claim)) ? successors : successors.filter(isServedBy(claim)),
    }))
    .filter(
      ({ claim, served }) => served.length > 0 && coresOf(newcomersBefore(claim)) < (coresOf(served) || Infinity),
    );
  const needed = purchases.map(({ claim }) => claim);
  const { vms, disks } = new Ledger({ state, offerings, without: new Set(namesOf(needed)) }).ofClaims(needed);
  const upToSaving = 2 * ((vms || 0) + disks);
  if (purchases.length === 0 || upToSaving < move.hourlySaving) return undefined;
  const names = [...countByWorkload(purchases.flatMap(({ served }) => served)).keys()];
  const claims = someOf(
    purchases.map(({ claim }) => keyOf(claim)),
    3,
  );
  return [
    {
      subject: "workload",
      names,
      because: `its last move made us buy ${count(purchases.length, "node")} (${claims})`,
      upToSaving,
    },
  ];
}

const isReplacement = (state: ClusterState, { metadata }: NodeClaim): boolean =>
  [...state.pools.values()].some((pool) =>
    recentMovesOf(pool).moves.some((move) => move.replacements.includes(metadata.name)),
  );

function stillLacksRoom(move: RecentMove, { state }: ReviewInput): NewHold[] | undefined {
  if (move.daemonSets.length === 0) return undefined;
  const lacking = move.replacements.flatMap((name) => {
    const claim = state.claim(name);
    const node = claim && state.nodeOf(claim);
    return node ? daemonSetsLackingRoom(state, node).map(({ daemonSet }) => keyOf(daemonSet)) : [];
  });
  const names = move.daemonSets.filter((name) => lacking.includes(name));
  if (names.length === 0) return undefined;
  return [
    { subject: "daemonset", names, because: "the last node that was bought to make room for it has none either" },
  ];
}

/** A hold is kept for a day after it ends, so that the next one is longer. */
function pruned({ moves, holds }: RecentMoves, now: number): RecentMoves {
  const kept = Object.entries(holds)
    .filter(([, { until }]) => now < Date.parse(until) + DAY)
    .sort(([, a], [, b]) => Date.parse(b.until) - Date.parse(a.until));
  return {
    moves: moves.filter((move) => isRecent(move, now)).slice(-MOST.moves),
    holds: Object.fromEntries(kept.slice(0, MOST.holds)),
  };
}
