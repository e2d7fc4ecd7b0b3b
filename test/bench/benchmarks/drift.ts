import assert from "node:assert/strict";
import { atMost, type Row } from "../report.ts";
import type { Cluster } from "../rig/cluster.ts";
import { timePlugin } from "../rig/processes.ts";
import type { Rig } from "../rig/rig.ts";
import { CLASS, TYPICAL_SPEC } from "../rig/samples.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

/** At its slowest: the class has changed, so there is something to explain about every claim. */
export async function timeDrift({ kube, env, size }: Cluster) {
  const setDiskSize = (osDiskSizeGB: number) => kube.classes.patch(CLASS, { spec: { osDiskSizeGB } });
  const check = (stdout) => assert.equal(JSON.parse(stdout).items.filter(({ drifted }) => drifted).length, size);
  await setDiskSize(2 * TYPICAL_SPEC.osDiskSizeGB);
  const sample = await timePlugin(["drift", "-o", "json"], { env, check, watchMemory: true });
  await setDiskSize(TYPICAL_SPEC.osDiskSizeGB);
  return sample;
}

/** The least that a command can do: fetch the lists that it needs from the API server's cache, and parse them. */
export async function timeLists({ kube }: Cluster, kinds: string[]) {
  const ms = await elapsedMs(async () => {
    const lists = await Promise.all(kinds.map((kind) => kube[kind].listCached()));
    assert(lists.every(({ length }) => length > 0));
  });
  return { ms };
}

export async function drift(rig: Rig): Promise<Row[]> {
  const cluster = await rig.cluster();
  const { ours, lists } = await interleave(
    { rounds: 3 },
    { ours: () => timeDrift(cluster), lists: () => timeLists(cluster, ["claims", "nodes"]) },
  );
  return [{ work: "drift -o json", unit: "s", figure: ours.ms / 1000, baseline: lists.ms / 1000, goal: atMost(1.5) }];
}
