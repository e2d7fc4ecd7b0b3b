import assert from "node:assert/strict";
import pMap from "p-map";
import { ANY_VERSION } from "../../../shared/kube/resource.ts";
import { atMost, type Row } from "../report.ts";
import type { Cluster } from "../rig/cluster.ts";
import { NAMESPACES } from "../rig/pods.ts";
import { timePlugin } from "../rig/processes.ts";
import type { Rig } from "../rig/rig.ts";
import { setDiskSize, TYPICAL_SPEC } from "../rig/samples.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

/** At its slowest: the class has changed, so there is something to explain about every claim. */
export async function timeDrift(cluster: Cluster) {
  const { env, size } = cluster;
  const check = (stdout) => assert.equal(JSON.parse(stdout).items.filter(({ drifted }) => drifted).length, size);
  await setDiskSize(cluster, 2 * TYPICAL_SPEC.osDiskSizeGB);
  const sample = await timePlugin(["drift", "-o", "json"], { env, check, watchMemory: true });
  await setDiskSize(cluster, TYPICAL_SPEC.osDiskSizeGB);
  return sample;
}

/** The least that a command can do: fetch the lists that it needs from the API server's cache, and parse them. */
export async function timeLists({ kube }: Cluster, kinds: string[]) {
  const fetchAndParse = async (resource) => {
    const { items } = await kube.request({ path: resource.path(), query: { resourceVersion: ANY_VERSION } });
    assert(items.length > 0);
  };
  // All the pods at once would be longer than a string can be.
  const read = (kind: string) =>
    pMap(kind === "pods" ? NAMESPACES : [undefined], (name) => fetchAndParse(kube[kind].in(name)), { concurrency: 1 });
  return { ms: await elapsedMs(() => Promise.all(kinds.map(read))) };
}

export async function drift(rig: Rig): Promise<Row[]> {
  const cluster = await rig.cluster();
  const { ours, lists } = await interleave(
    { rounds: 3 },
    { ours: () => timeDrift(cluster), lists: () => timeLists(cluster, ["claims", "nodes"]) },
  );
  return [{ work: "drift -o json", unit: "s", figure: ours.ms / 1000, baseline: lists.ms / 1000, goal: atMost(1.5) }];
}
