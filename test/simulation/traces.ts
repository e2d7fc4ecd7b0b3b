// Plays a trace of data/traces in the simulator, and measures it as that folder's README does.
import { parseAllDocuments } from "yaml";
import { underRules } from "../../shared/model/world.ts";
import { simulate } from "../../shared/simulation/simulate.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { groupBy } from "../../shared/util/collections.ts";
import { storedClass } from "../support/drift/fleet.ts";
import { referenceJson, referenceText } from "../support/reference-data.ts";
import { apply, emptyWorld, entriesOf, marketFrom, scale, stamped } from "./scenario.ts";

/** As measured with our controller in `sandbox up --real-timings`. Its kubelets start and end a pod at once. */
export const SANDBOX_TIMES = {
  bootMs: 22 * SECOND,
  bootSpread: 0,
  spareMemory: 0.97 / 0.925 - 1,
  deleteMs: 22 * SECOND,
  podStartMs: SECOND,
  podStopMs: SECOND,
};

export function worldFor(poolYaml, { requirements = [], ...options } = {}) {
  const [nodeClass, pool] = parseAllDocuments(poolYaml).map((document) => document.toJS());
  pool.spec.template.spec.requirements.push(...requirements);
  const stored = storedClass();
  const disruption = { budgets: [{ nodes: "10%" }], ...pool.spec.disruption };
  return emptyWorld({
    classes: [{ ...stored, metadata: { ...stored.metadata, name: nodeClass.metadata.name } }],
    pools: [stamped({ ...pool, spec: { ...pool.spec, disruption } })],
    ...options,
  });
}

const eventsOf = (steps, fromMs) =>
  steps.flatMap(({ at, scale = {}, restart }) => {
    const afterMs = fromMs + at * SECOND;
    return [
      ...Object.entries(scale).map(([name, replicas]) => ({
        afterMs,
        type: "scale",
        workload: `default/${name}`,
        replicas,
      })),
      ...[restart ?? []].flat().map((name) => ({ afterMs, type: "restart", workload: `default/${name}` })),
    ];
  });

/** The share of the services with preferred anti-affinity, and several bound pods, that have them all on one node. */
export function shareOnOneNode({ pods }) {
  const running = pods.filter(
    ({ spec, metadata }) => spec.nodeName && spec.affinity?.podAntiAffinity && !metadata.deletionTimestamp,
  );
  const services = [...groupBy(running, ({ metadata }) => metadata.labels.app).values()].filter(
    ({ length }) => length > 1,
  );
  return (
    services.filter((own) => new Set(own.map(({ spec }) => spec.nodeName)).size === 1).length / (services.length || 1)
  );
}

const isOfWorkload = ({ pod }) => pod?.metadata.ownerReferences[0].kind !== "DaemonSet";

export function playTrace(world, { items, steps, seconds }, { seed = 1, times = SANDBOX_TIMES } = {}) {
  const created = items.map((item) => apply(item));
  // The clock starts when every pod is bound. The same seed gives the same run, so a first one finds that moment.
  let startMs = 0;
  const notePending = ({ pods }, now) => {
    if (!startMs && pods.every(({ spec }) => spec.nodeName)) startMs = now - world.now;
  };
  simulate(world, created, { forMs: 10 * times.bootMs, seed, times, onMoment: notePending });
  const before = simulate(world, created, { forMs: startMs, seed, times });

  let [last, together, nodeMs] = [{ at: world.now + startMs, share: 0, nodes: 0 }, 0, 0];
  const onMoment = (state, at) => {
    if (at < last.at) return;
    together += last.share * (at - last.at);
    nodeMs += last.nodes * (at - last.at);
    last = { at, share: shareOnOneNode(state), nodes: state.claims.length };
  };
  const forMs = startMs + seconds * SECOND;
  const timeline = simulate(world, [...created, ...eventsOf(steps, startMs)], { forMs, seed, times, onMoment });
  const count = (...types) =>
    entriesOf(timeline, ...types).filter(isOfWorkload).length - entriesOf(before, ...types).length;
  return {
    meanHourlyPrice: ((timeline.spent - before.spent) * HOUR) / (seconds * SECOND),
    finalHourlyPrice: timeline.hourlyPrice,
    evictions: count("evicted", "rebalanced"),
    pendingPodSeconds: (timeline.pendingMs - before.pendingMs) / SECOND,
    launches: count("launched"),
    meanNodes: nodeMs / (last.at - world.now - startMs),
    shareWhollyOnOneNode: together / (seconds * SECOND),
    timeline,
  };
}

/** With the NodePool, sizes and prices of the recorded runs, and the sandbox's poll of a drain. */
export const packingWorld = (...requirements) =>
  worldFor(referenceText("traces/pool.yaml"), {
    requirements,
    policy: { terminationPollMs: SECOND / 2 },
    market: marketFrom({ skus: referenceJson("packing/skus.json"), prices: referenceJson("packing/prices.json") }),
  });

/** Upstream's nodes took pods 20 s after their claims were made. A deletion is taken to last two polls of Azure. */
export const UPSTREAM_TIMES = { ...SANDBOX_TIMES, bootMs: 20 * SECOND, deleteMs: 45 * SECOND };

/** Three runs. */
export function playLikeUpstream(name) {
  const world = underRules(packingWorld(), "upstream");
  return [1, 2, 3].map((seed) =>
    playTrace(world, referenceJson(`traces/${name}.json`), { seed, times: UPSTREAM_TIMES }),
  );
}

/** As data/packing measures: the price once all pods are bound, and at rest after each Deployment is scaled to 40%. */
export function playBurst(start, items, { seed = 1 } = {}) {
  const [pool] = start.state.pools.values();
  const having = (disruption) => ({ ...pool, spec: { ...pool.spec, disruption } });
  const limits = { forMs: HOUR, seed, times: { ...SANDBOX_TIMES, bootSpread: 0.2 } };
  const world = { ...start, state: start.state.with({ pools: [having({ consolidateAfter: "Never" })] }) };
  const bound = simulate(
    world,
    items.map((item) => apply(item)),
    limits,
  );
  const scaled = items
    .filter(({ kind }) => kind === "Deployment")
    .map(({ metadata, spec }) => scale(metadata.name, Math.ceil(0.4 * spec.replicas), 0));
  const opened = apply(having({ consolidateAfter: "0s", budgets: [{ nodes: "100%" }] }), MINUTE);
  const rested = simulate(bound.world, [...scaled, opened], limits);
  return {
    boundPrice: bound.hourlyPrice,
    restingPrice: rested.hourlyPrice,
    evictions: entriesOf(rested, "evicted", "rebalanced").filter(isOfWorkload).length,
  };
}
