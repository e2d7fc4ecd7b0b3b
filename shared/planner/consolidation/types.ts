import type { Node, NodeClaim, NodePool, Pod } from "../../api/objects.ts";
import type { Blocker } from "../../model/blocker.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import type { Policy } from "../../model/policy.ts";
import type { Offerings } from "../../model/prices.ts";
import type { PlannedClaim, SchedulingOptions } from "../../scheduling/types.ts";
import type { Outcome } from "./replay.ts";

/** What a move must save to be worth making. */
export type Thresholds = Pick<
  Policy,
  | "minSaving"
  | "minSavingPercent"
  | "evictionCost"
  | "downtimeCost"
  | "fullPercent"
  | "fullMinSavingPercent"
  | "spotToSpot"
  | "searchEffort"
  | "consolidationMinAgeMs"
>;

export interface ConsolidationRequest {
  state: ClusterState;
  offerings: Offerings;
  now: number;
  /** By default those of whichever Karpenter manages the cluster. */
  thresholds?: Thresholds;
  options?: SchedulingOptions;
  /** A node may be chosen this long before its `consolidateAfter` is over, so that its validation ends at the same time. */
  leadMs?: number;
  /** The names of the only claims that may go. The plan then says nothing of the others. */
  only?: ReadonlySet<string>;
  /** A search is bounded, so in a large cluster each round looks at other nodes. */
  round?: number;
  /** The names of the pools for which the plan also says which nodes go `next`. */
  lookAhead?: readonly string[];
  /** Asked last, about a move that would otherwise be made, with where its pods would land. */
  veto?: (removed: NodeClaim[], bought: PlannedClaim[], outcomes: readonly Outcome[]) => Blocker | undefined;
}

/** A node that nothing keeps from being consolidated, if a move pays. */
export interface Candidate {
  /** The claim's. */
  name: string;
  claim: NodeClaim;
  node: Node;
  pool: NodePool;
  /** Those that would be evicted and need another node. */
  pods: readonly Pod[];
  /** Of its VM and disk, if no commitment covered it. NaN when unknown, which only an empty node or one that lacks room for a DaemonSet may be. */
  price: number;
  /** What keeps it from a move that saves no more than that, after one that went wrong. */
  holds: readonly { blocker: Blocker; upToSaving: number }[];
  /** The scarcest resource, and how much of it is requested on the node and in its pool. */
  fullest: { resource: string; percent: number; poolPercent: number };
}

export interface ConsolidationMove {
  cause: "Empty" | "Underutilized" | "DaemonSetRoom";
  pool: NodePool;
  claims: NodeClaim[];
  replacements: PlannedClaim[];
  /** Those that are evicted. */
  pods: Pod[];
  /**
   * If each replacement is launched as the most expensive offering that it permits. Undefined without prices, or if
   * the move is not made to save.
   */
  hourlySaving: number | undefined;
  message: string;
  /** The workloads, as `namespace/Kind/name`, that have no pod running for a moment. */
  workloadsDown: string[];
  /** The DaemonSets, as `namespace/name`, that it makes room for. */
  daemonSets: string[];
  /** Those that are to go in later steps, and so should not get this step's pods. */
  later: NodeClaim[];
  /** It completes the best layout that was found for the whole pool. */
  isLast: boolean;
  /** Its pool is busy. */
  isBusy: boolean;
}

export interface ConsolidationPlan {
  /** They share no node and no room, so all may start at once. */
  moves: ConsolidationMove[];
  /** By the claim's name, for each claim of a pool that is in no move. The weightiest comes first. */
  kept: Map<string, Blocker[]>;
  /** The names of the claims that only time still keeps, such as their `consolidateAfter`. */
  next: Set<string>;
  /** How many nodes nothing blocks, by the reason that budgets count them under. */
  eligible: { Empty: number; Underutilized: number };
  /** As `searchEffort` counts it. */
  effort: number;
}
