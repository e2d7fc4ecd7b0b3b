import assert from "node:assert/strict";
import { installedBinaries } from "../../support/binaries.ts";
import { atMost, type Row } from "../report.ts";
import type { Cluster } from "../rig/cluster.ts";
import { timePlugin, timeProgram } from "../rig/processes.ts";
import type { Rig } from "../rig/rig.ts";
import { CLASS, TYPICAL_SPEC } from "../rig/samples.ts";
import { interleave } from "../rig/sampling.ts";

/** At its slowest: the class has changed, so there is something to explain about every claim. */
export async function timeDrift({ kube, env, size }: Cluster) {
  const setDiskSize = (osDiskSizeGB: number) => kube.classes.patch(CLASS, { spec: { osDiskSizeGB } });
  const check = (stdout) => assert.equal(JSON.parse(stdout).items.filter(({ drifted }) => drifted).length, size);
  await setDiskSize(2 * TYPICAL_SPEC.osDiskSizeGB);
  const sample = await timePlugin(["drift", "-o", "json"], { env, check, watchMemory: true });
  await setDiskSize(TYPICAL_SPEC.osDiskSizeGB);
  return sample;
}

export async function drift(rig: Rig): Promise<Row[]> {
  const cluster = await rig.cluster();
  const { kubectl } = await installedBinaries();
  const check = (stdout) => assert.equal(JSON.parse(stdout).items.length, 2 * cluster.size);
  // kubectl takes half a minute, and the two are far apart.
  const { ours, get } = await interleave(
    { rounds: 1 },
    {
      ours: () => timeDrift(cluster),
      get: () => timeProgram(kubectl, ["get", "nodeclaims,nodes", "-o", "json"], { env: cluster.env, check }),
    },
  );
  return [{ work: "drift -o json", unit: "s", figure: ours.ms / 1000, baseline: get.ms / 1000, goal: atMost(0.5) }];
}
