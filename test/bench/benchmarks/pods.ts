import assert from "node:assert/strict";
import { join } from "node:path";
import { machineName } from "../../../shared/provider/launch/machine.ts";
import { atMost, NONE, type Row, under } from "../report.ts";
import { startCluster } from "../rig/cluster.ts";
import { addPods, PODS_PER_NODE } from "../rig/pods.ts";
import { timePlugin } from "../rig/processes.ts";
import type { Rig } from "../rig/rig.ts";
import { interleave } from "../rig/sampling.ts";
import { timeDrift, timeLists } from "./drift.ts";
import { watchIdle } from "./idle.ts";

/** An API server with 150,000 pods leaves no room beside it on a small machine. */
const SHARE_OF_NODES = 1 / 5;

/** The reading commands and the idle controller, with pods on every node. */
export async function pods(rig: Rig): Promise<Row[]> {
  const cluster = await startCluster(Math.ceil(rig.nodes * SHARE_OF_NODES), rig.progress);
  try {
    await addPods(cluster);
    const { env, kube, dir, size } = cluster;
    assert.equal((await kube.pods.list({ metadataOnly: true })).length, size * PODS_PER_NODE);
    rig.progress(`  with ${size * PODS_PER_NODE} pods`);

    const run = (args: string[], expected: RegExp) => () =>
      timePlugin(args, { env, watchMemory: true, check: (stdout) => assert.match(stdout, expected) });
    const all = ["claims", "nodes", "pods", "pdbs"];
    const commands = {
      status: [run(["status"], new RegExp(`\\b${size}\\b`)), ["claims", "nodes"]],
      "drift -o json": [() => timeDrift(cluster), all],
      "why node": [run(["why", `node/${machineName(cluster.claimNames[1])}`], /30\s+pods\s+would/), all],
      snapshot: [run(["snapshot", join(dir, "snapshot.json"), "--no-azure"], /./), all],
    };
    const rows: Row[] = [];
    for (const [work, [measure, kinds]] of Object.entries(commands)) {
      const { ours, lists } = await interleave(
        { rounds: 1 },
        { ours: measure, lists: () => timeLists(cluster, kinds) },
      );
      rows.push(
        { work: `with pods: ${work}`, unit: "s", figure: ours.ms / 1000, baseline: lists.ms / 1000, goal: atMost(1.5) },
        { work: "  peak", unit: "MB", figure: ours.megabytes, goal: under(600) },
      );
    }
    const { controller, writes } = await watchIdle(cluster);
    return [
      ...rows,
      { work: "with pods: idle controller, peak", unit: "MB", figure: controller, goal: under(500) },
      { work: "  writes but leases", unit: "", figure: writes, goal: NONE },
    ];
  } finally {
    await cluster.down();
  }
}
