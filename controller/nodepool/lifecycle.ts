import { classNameOf } from "../../shared/api/class-ref.ts";
import { findCondition, type Verdict, withConditions } from "../../shared/api/conditions.ts";
import { Label } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodePool } from "../../shared/api/nodepool.ts";
import { isDeleting } from "../../shared/api/objects.ts";
import { MINUTE } from "../../shared/util/clock.ts";
import { classOfPool } from "../runtime/caches.ts";
import type { ClaimMetrics } from "../runtime/claim-metrics.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Controller } from "../runtime/controller.ts";
import type { Retire } from "../runtime/retire.ts";
import { writeStatus } from "../runtime/status.ts";
import { isDrifted } from "./members.ts";
import { exportPoolMetrics } from "./metrics.ts";
import { callsForAction, planPool } from "./plan.ts";
import { resizer } from "./resize.ts";
import { roller } from "./roll.ts";
import { NOT_STATIC, POOL_DEPENDENTS, progressOf, readinessOf, usageOf } from "./status-plan.ts";

/** Keeps a pool at its replicas, replaces its drifted claims, and says how it is doing. */
export function poolLifecycle(context: ControllerContext, metrics: ClaimMetrics, retire: Retire): Controller {
  const { kube, caches, events, settings, clock } = context;
  const resize = resizer(context, metrics, retire);
  const advanceRoll = roller(context, retire);
  const { registrationTimeoutMs } = settings;
  const planFor = (pool: NodePool, claims: readonly NodeClaim[]) =>
    planPool({
      pool,
      claims,
      nodeClass: classOfPool(caches, pool),
      nodes: caches.nodes,
      now: clock.now(),
      registrationTimeoutMs,
    });
  exportPoolMetrics(context, (pool) => planFor(pool, caches.claims.byIndex("pool", pool.metadata.name)));

  /** Returns why no claim can be created, if none can. */
  async function act(cached: NodePool, signal: AbortSignal): Promise<Verdict | undefined> {
    const { name, generation } = cached.metadata;
    // A cache that lacks our last creates would have us make them again, so what we act on is read afresh.
    const claims = await kube.claims.list({ labelSelector: `${Label.nodePool}=${name}`, signal });
    const pool = await kube.pools.get(name, { signal });
    if (!pool || isDeleting(pool) || pool.metadata.generation !== generation) return undefined;

    const plan = planFor(pool, claims);
    if (plan.missing < 0) return void (await resize.shrink(plan, signal));
    const nodeClass = classOfPool(caches, pool);
    const unready = Object.values(readinessOf(pool, nodeClass)).find(({ status }) => status !== "True");
    if (unready || !nodeClass) return unready;

    const replaced = await advanceRoll(plan, signal);
    if (replaced.length === 0 && plan.missing === 0) return undefined;
    const prospect = await resize.prospect(pool, nodeClass);
    if (!prospect.obstacle) await resize.grow(pool, plan, replaced, prospect.zones, signal);
    else events.warning(pool, "NoCapacity", `no claim can be launched: ${prospect.obstacle.message}`);
    return prospect.obstacle;
  }

  async function report(pool: NodePool, progress: Record<string, Verdict>, signal: AbortSignal): Promise<void> {
    const nodeClass = classOfPool(caches, pool);
    const conditions = withConditions(
      pool,
      { ...readinessOf(pool, nodeClass), ...progress },
      clock.now(),
      POOL_DEPENDENTS,
    );
    const { nodes, resources } = usageOf(caches.claims.byIndex("pool", pool.metadata.name));
    // A merge patch cannot drop a key by leaving it out, so a resource that has gone stays at zero.
    const zeroes = Object.fromEntries(Object.keys(pool.status?.resources ?? {}).map((name) => [name, "0"]));
    const status = { conditions, nodes, resources: { ...zeroes, ...resources } };
    const observed = nodeClass && { nodeClassObservedGeneration: nodeClass.metadata.generation };
    await writeStatus(kube.pools, caches.pools, pool, { ...status, ...observed }, signal);
    const halt = progress.RollHalted?.message;
    if (halt && halt !== findCondition(pool, "RollHalted")?.message) events.warning(pool, "RollHalted", halt);
  }

  return {
    name: "nodepool.lifecycle",
    concurrency: 10,
    // Each claim changes a dozen times in its life, and a pass over a large pool reads them all.
    restMs: (name) => caches.claims.byIndex("pool", name).length,
    watch(enqueue) {
      caches.pools.onChange((pool) => pool && enqueue(pool.metadata.name));
      caches.classes.onChange((nodeClass, before) => {
        for (const pool of caches.pools.byIndex("class", (nodeClass ?? before)?.metadata.name))
          enqueue(pool.metadata.name);
      });
      caches.onClaimChange(({ metadata }) => enqueue(metadata.labels?.[Label.nodePool] ?? ""));
    },
    async reconcile(name, signal) {
      const pool = caches.pools.get(name);
      if (!pool || isDeleting(pool) || !classNameOf(pool.spec.template.spec.nodeClassRef)) return {};
      if (pool.spec.replicas === undefined) {
        await report(pool, { Scaled: NOT_STATIC }, signal);
        return {};
      }
      const plan = planFor(pool, caches.claims.byIndex("pool", name));
      const obstacle = callsForAction(plan) ? await act(pool, signal) : undefined;
      await report(pool, progressOf(plan, obstacle), signal);
      // Nothing announces that a budget's window has opened, a PDB has relaxed or capacity is back.
      const isWaiting = plan.missing !== 0 || plan.members.replicas.some(isDrifted);
      return { requeueAfterMs: isWaiting ? 2 * settings.terminationPollMs : MINUTE };
    },
  };
}
