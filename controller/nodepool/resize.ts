import pMap from "p-map";
import { falseBecause, type Verdict } from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import { hasEnded, isDoNotDisrupt, isOwnedBy } from "../../shared/api/pods.ts";
import { NO_ZONE } from "../../shared/api/requirements.ts";
import { chooseSurplus, type Load, spread } from "../../shared/disruption/replicas.ts";
import { ignoring, isConflict } from "../../shared/kube/errors.ts";
import { candidatesOf, whyNoAllocation } from "../../shared/provider/instance-types/allocate.ts";
import { demandOf } from "../../shared/provider/instance-types/demand.ts";
import { newClaim } from "../../shared/scheduling/new-claim.ts";
import { nodeOf } from "../runtime/caches.ts";
import type { ClaimMetrics } from "../runtime/claim-metrics.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Retire } from "../runtime/retire.ts";
import type { PoolPlan } from "./plan.ts";

// Every write is awaited even after a failure, or a late create could escape the next pass's count.
const AT_ONCE = { concurrency: 10, stopOnError: false };

/** Where a pool's next claim could launch, or why nowhere. */
export type Prospect = { zones: string[]; obstacle?: undefined } | { obstacle: NonNullable<Verdict> };

/** Adds claims to a pool and takes them away. */
export function resizer({ kube, caches, operator, clock }: ControllerContext, metrics: ClaimMetrics, retire: Retire) {
  async function loadsByNode(signal: AbortSignal): Promise<Map<string | undefined, Load>> {
    const loads = new Map<string | undefined, Load>();
    for await (const page of kube.pods.pages({ signal })) {
      for (const pod of page.items.filter((pod) => pod.spec?.nodeName && !hasEnded(pod))) {
        const { pods, doNotDisrupt } = loads.get(pod.spec?.nodeName) ?? { pods: 0, doNotDisrupt: false };
        loads.set(pod.spec?.nodeName, {
          pods: pods + (isOwnedBy(pod, "DaemonSet") ? 0 : 1),
          doNotDisrupt: doNotDisrupt || isDoNotDisrupt(pod, clock.now()),
        });
      }
    }
    return loads;
  }

  return {
    async prospect(pool: NodePool, nodeClass: NodeClass): Promise<Prospect> {
      const claim = newClaim(pool);
      const instanceTypes = await operator.instanceTypes.list(nodeClass);
      const demand = demandOf(claim);
      const zones = new Set(
        instanceTypes.flatMap((type) => candidatesOf(type, demand).map(({ offering }) => offering.zone)),
      );
      if (zones.size === 0) return { obstacle: falseBecause("NoCapacity", whyNoAllocation(instanceTypes, claim)) };
      return { zones: [...zones].filter((zone) => zone !== NO_ZONE) };
    },

    /** Creates the missing claims, and a replacement for each of `replaced`. */
    async grow(pool: NodePool, plan: PoolPlan, replaced: NodeClaim[], zones: string[], signal: AbortSignal) {
      const { members, missing, room, target } = plan;
      const leaving = new Set([...replaced, ...members.pairs.map(({ old }) => old)]);
      const staying = [
        ...members.replicas.filter((claim) => !leaving.has(claim)),
        ...members.pairs.map((pair) => pair.replacement),
      ];
      const count = replaced.length + Math.max(Math.min(missing, room), 0);
      const create = async (zone: string | undefined, at: number) => {
        const old = replaced[at]?.metadata.name;
        const annotations = {
          [Annotation.preferredZone]: zone,
          [Annotation.replaces]: old,
          [Annotation.rollTarget]: old && target,
        };
        metrics.created(
          await kube.claims.create(newClaim(pool, annotations), { signal }),
          old ? "drifted" : "provisioned",
        );
      };
      await pMap(spread(count, zones, staying), create, AT_ONCE);
    },

    /** Deletes the surplus. As with upstream, budgets do not apply; PDBs do, in the drain. */
    async shrink({ members, missing }: PoolPlan, signal: AbortSignal): Promise<void> {
      const loads = await loadsByNode(signal);
      const loadOf = (claim: NodeClaim): Load => {
        const { name, annotations } = nodeOf(caches, claim)?.metadata ?? {};
        const load = loads.get(name) ?? { pods: 0, doNotDisrupt: false };
        return annotations?.[Annotation.doNotDisrupt] === "true" ? { ...load, doNotDisrupt: true } : load;
      };
      const replacements = new Map(members.pairs.map(({ old, replacement }) => [old, replacement]));
      const cause = { reason: "ScaledDown", message: "the pool has more claims than replicas" };
      const remove = async (claim: NodeClaim) => {
        await retire(claim, cause, signal);
        const replacement = replacements.get(claim);
        if (replacement) await retire(replacement, cause, signal);
      };
      // A claim that has changed since it was read brings the pool round again.
      const surplus = chooseSurplus(-missing, members.replicas, loadOf);
      await pMap(surplus, (claim) => remove(claim).catch(ignoring(isConflict)), AT_ONCE);
    },
  };
}
