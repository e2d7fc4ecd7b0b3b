import { isCurrentlyTrue, isTrue } from "../../../../shared/api/conditions.ts";
import { Label } from "../../../../shared/api/names.ts";
import { Informer } from "../../../../shared/kube/informer.ts";
import { SECOND } from "../../../../shared/util/clock.ts";
import { sleep, waitUntil } from "../../../soak/patience.ts";
import { nodePool } from "../../../support/objects.ts";
import { startSandbox } from "../../../support/start-sandbox.ts";
import type { Cluster } from "../../rig/cluster.ts";
import { addDaemonSets, NAMESPACES } from "../../rig/pods.ts";
import { peakMegabytes } from "../../rig/processes.ts";
import { requestsDuring } from "../../rig/requests.ts";
import { CLASS, POOL, REQUIREMENTS, setDiskSize, TYPICAL_SPEC, typicalClass } from "../../rig/samples.ts";
import { elapsedMs, median } from "../../rig/sampling.ts";
import { HURRIED, idleWrites } from "../idle.ts";

const SCRAPE_EVERY_MS = 15 * SECOND;
const BLOCKED_FOR_MS = 40 * SECOND;
const BLOCKED_DRAINS = 5;
/** Asked for by name or label every 15 s, whatever else happens, to notice another Karpenter. */
const SIGNS_OF_A_KARPENTER = ["leases", "deployments", "secrets", "events"];

/** Probes and scrapes a program, as a kubelet and Prometheus would, while `work` runs. A probe waits for the event loop. */
async function probed(env, work: () => Promise<object>) {
  const get = async (port: string, path: string) => (await fetch(`http://127.0.0.1:${port}${path}`)).text();
  let [isOver, slowestProbeMs] = [false, 0];
  const repeat = async (everyMs: number, step: () => Promise<unknown>) => {
    for (; !isOver; await sleep(everyMs)) await step();
  };
  void repeat(SCRAPE_EVERY_MS, () => get(env.METRICS_PORT, "/metrics"));
  const probing = repeat(20, async () => {
    slowestProbeMs = Math.max(await elapsedMs(() => get(env.HEALTH_PROBE_PORT, "/healthz")), slowestProbeMs);
  });
  const result = await work().finally(() => (isOver = true));
  await probing;
  return { ...result, slowestProbeMs };
}

/** The class was edited, and a pool added, while no controller ran. Their statuses are owed, and are no idle writes. */
async function hasCaughtUp({ kube }: Cluster): Promise<boolean> {
  const [nodeClass, pools] = await Promise.all([kube.classes.get(CLASS), kube.pools.list()]);
  const isCurrent = (pool) =>
    isCurrentlyTrue(pool, "Ready") && pool.status.nodeClassObservedGeneration === nodeClass.metadata.generation;
  return isCurrentlyTrue(nodeClass, "Ready") && pools.every(isCurrent);
}

/** From its start until it leads and has been idle for a while. */
async function startIdle(cluster: Cluster, program: string, env = {}) {
  let replica;
  const ms = await elapsedMs(async () => (replica = await cluster.spawnReplica(program, env)));
  await waitUntil("it records", async () => replica.logs().includes("recording removals"));
  if (program === "controller") await waitUntil("it has caught up", () => hasCaughtUp(cluster));
  await waitUntil("its queues are empty", async () => !/^workqueue_depth\S+ [1-9]/m.test(await replica.metrics()));
  const watched = await probed(replica.env, async () => ({ writes: await idleWrites(cluster) }));
  return { replica, idle: { ...watched, ms, megabytes: peakMegabytes(replica.pid) } };
}

async function addDynamicPool({ apply }): Promise<void> {
  const spec = { disruption: { consolidateAfter: "Never" }, template: { spec: { requirements: REQUIREMENTS } } };
  await apply(nodePool("burst", CLASS, spec));
}

/** From kube-scheduler's verdict to the claim, batch window included. Each pod is too large for every node so far. */
async function timePendingPod({ kube }): Promise<number> {
  await waitUntil("the pool is ready", async () => isTrue(await kube.pools.get("burst"), "Ready"));
  const [pods, watching] = [kube.pods.in(NAMESPACES[1]), new AbortController()];
  const claims = new Informer(kube.claims, { labelSelector: `${Label.nodePool}=burst` });
  await claims.start(watching.signal);
  const times = [];
  for (const cpu of ["3", "7", "15", "31", "47"]) {
    const name = `pending-${cpu}`;
    await pods.create({
      metadata: { name },
      spec: { containers: [{ name, image: name, resources: { requests: { cpu } } }] },
    });
    const known = claims.size;
    const bought = new Promise<void>((resolve) => claims.onChange(() => claims.size > known && resolve()));
    const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable" }];
    times.push(await elapsedMs(() => Promise.all([pods.patchStatus(name, { status: { conditions } }), bought])));
    await pods.delete(name);
    await waitUntil("its node is up", async () => claims.list().every((claim) => isTrue(claim, "Initialized")));
    // Until the passes that the new node has set off are over.
    await sleep(5 * SECOND);
  }
  watching.abort();
  return median(times);
}

export async function timePendingPodAlone(): Promise<number> {
  const sandbox = await startSandbox();
  try {
    await sandbox.apply(typicalClass());
    await Promise.all([addDaemonSets(sandbox), addDynamicPool(sandbox)]);
    return await timePendingPod(sandbox);
  } finally {
    await sandbox.down();
  }
}

/** Leaves the controller running, as `replica`. */
export async function watchServices(cluster: Cluster) {
  const observer = await startIdle(cluster, "observer");
  await observer.replica.stop();
  await addDynamicPool(cluster);
  const controller = await startIdle(cluster, "controller", HURRIED);
  return {
    replica: controller.replica,
    observer: observer.idle,
    controller: controller.idle,
    pendingMs: await timePendingPod(cluster),
  };
}

/** Every node drifts and a PDB holds it. A few are deleted as well, and the PDB holds their drains. */
export async function watchBlockedRoll(cluster: Cluster, replica) {
  const { kube, size, claimNames } = cluster;
  await setDiskSize(cluster, 2 * TYPICAL_SPEC.osDiskSizeGB);
  const allDrifted = new RegExp(`^aks_karpenter_nodepools_drifted{nodepool="${POOL}"} ${size}$`, "m");
  await waitUntil("all have drifted", () =>
    sleep(5 * SECOND).then(async () => allDrifted.test(await replica.metrics())),
  );
  for (const name of claimNames.slice(1, 1 + BLOCKED_DRAINS)) await kube.claims.delete(name);
  await waitUntil("their successors are up", async () => {
    await sleep(5 * SECOND);
    const claims = await kube.claims.listCached({ labelSelector: `${Label.nodePool}=${POOL}` });
    return claims.filter((claim) => isTrue(claim, "Initialized")).length === size + BLOCKED_DRAINS;
  });
  await sleep(BLOCKED_FOR_MS / 2);
  return probed(replica.env, async () => ({
    lists: await requestsDuring(cluster, { verbs: ["LIST"], except: SIGNS_OF_A_KARPENTER }, () =>
      sleep(BLOCKED_FOR_MS),
    ),
  }));
}
