// Removals that cannot wait for a budget or for a new node: the node is already dead, or is about to be taken away.
import { findCondition, isTrue } from "../api/conditions.ts";
import { NodeCondition } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { isDeleting, type Node } from "../api/objects.ts";
import { type ClusterState, poolNameOf } from "../state/cluster-state.ts";
import { SECOND, timestamp } from "../util/clock.ts";
import { groupBy } from "../util/collections.ts";
import type { Blocker } from "./blockers.ts";
import { hasJustRecovered, transitionOf } from "./node-health.ts";
import type { Removal } from "./removal.ts";
import type { DisruptionSettings } from "./settings.ts";

/** Beyond this share of a pool, rounded up, the cause is probably not the nodes, and new ones would fall ill too. */
const MOST_ILL = 0.2;
/** What Azure usually gives, for a notice that names no time. */
const SPOT_NOTICE_MS = 30 * SECOND;

export interface ForcedRemoval {
  claim: NodeClaim;
  removal: Removal;
  dueAt: number;
  blockers: Blocker[];
}

type Illness = Pick<ForcedRemoval, "claim" | "dueAt"> & Pick<Removal, "cause" | "message"> & { since: number };

/** Every node that is ill or has had a spot notice, whether or not its time has come. */
export function forcedRemovals(state: ClusterState, settings: DisruptionSettings, now: number): ForcedRemoval[] {
  const notices = state.claims.flatMap((claim) => spotNotice(claim, state.nodeOf(claim), now) ?? []);
  const noticed = new Set(notices.map(({ claim }) => claim));
  const joined = state.claims.filter((claim) => state.nodeOf(claim) && !noticed.has(claim));
  const recovered = new Set<Node | undefined>(
    [...state.nodes.values()].filter((node) => hasJustRecovered(node, state.claimOf(node), now)),
  );
  const outage = clusterOutage(state, recovered);

  const repairs = [...groupBy(joined, poolNameOf)].flatMap(([pool = "", claims]) => {
    const ill = claims.flatMap((claim) => illnessOf(state, claim, settings, now) ?? []);
    const lately = claims.filter((claim) => recovered.has(state.nodeOf(claim)));
    const affected = new Set([...ill.map(({ claim }) => claim), ...lately]).size;
    const tooMany =
      affected > Math.ceil(claims.length * MOST_ILL) &&
      `${affected} of its pool's ${claims.length} nodes are ill${orRecovered(affected > ill.length)}`;
    const stopped = settings.repairsNodes ? outage || tooMany : "it is turned off";
    return ill.map(({ claim, cause, message, since, dueAt }): ForcedRemoval => {
      const blocker = { kind: "NodePool", name: pool, message: `repair has stopped, as ${stopped}` } as const;
      const removal = { cause, message, deadline: timestamp(now + settings.repairDrainMs) };
      return { claim, removal, dueAt, blockers: stopped ? [{ ...blocker, since: timestamp(since) }] : [] };
    });
  });
  return [...notices, ...repairs];
}

/** When the control plane or the network fails, every node looks dead. */
function clusterOutage({ nodes }: ClusterState, recovered: ReadonlySet<Node | undefined>): string | false {
  const down = [...nodes.values()].filter((node) => !isTrue(node, NodeCondition.ready));
  const affected = new Set([...down, ...recovered]).size;
  const how = `not Ready${orRecovered(affected > down.length)}`;
  return affected > nodes.size / 2 && `${affected} of the cluster's ${nodes.size} Nodes are ${how}`;
}

const orRecovered = (someHave: boolean): string => (someHave ? " or have only just recovered" : "");

function illnessOf(
  state: ClusterState,
  claim: NodeClaim,
  settings: DisruptionSettings,
  now: number,
): Illness | undefined {
  // Its kubelet stops because we are deleting its VM.
  if (isTrue(claim, "InstanceTerminating")) return undefined;
  const node = state.nodeOf(claim);
  const illness = (cause: Illness["cause"], message: string, began: number, toleratedMs: number) =>
    Number.isNaN(began) ? undefined : { claim, cause, message, since: began, dueAt: began + toleratedMs };

  const health = findCondition(node, NodeCondition.healthy);
  if (health?.status === "False") {
    return illness(
      "Unhealthy",
      `its Node is unhealthy (${health.reason ?? health.type})`,
      transitionOf(node, health.type) || now,
      0,
    );
  }
  if (!state.isInitialized(claim)) {
    const why = findCondition(claim, "Initialized")?.message;
    const registeredAt = isTrue(claim, "Registered") ? transitionOf(claim, "Registered") : Number.NaN;
    const message = `its Node never became a working one${why ? `: ${why}` : ""}`;
    const overdue = illness("NeverInitialized", message, registeredAt, settings.initializationTimeoutMs);
    // Until its time is up, a node that is starting is not ill.
    return overdue && overdue.dueAt <= now && !isDeleting(claim) ? overdue : undefined;
  }
  const ready = findCondition(node, NodeCondition.ready);
  if (!ready || ready.status === "True") return undefined;
  const message = `its Node has not been Ready since ${ready.lastTransitionTime}`;
  return illness("Unhealthy", message, transitionOf(node, ready.type), settings.notReadyTimeoutMs);
}

/** Azure takes the VM whatever we do, so this goes ahead even where repair has stopped or is turned off. */
function spotNotice(claim: NodeClaim, node: Node | undefined, now: number): ForcedRemoval | undefined {
  const notice = findCondition(node, NodeCondition.preemption);
  if (notice?.status !== "True") return undefined;
  const named = Date.parse(/Preempt Scheduled: ([^.]+)\./.exec(notice.message ?? "")?.[1] ?? "");
  const deadline = timestamp(named || (Date.parse(notice.lastTransitionTime ?? "") || now) + SPOT_NOTICE_MS);
  const removal = { cause: "SpotInterruption", message: `Azure takes its VM back at ${deadline}`, deadline } as const;
  return { claim, removal, dueAt: now, blockers: [] };
}
