import { atMost, type Row } from "../report.ts";
import type { Cluster } from "../rig/cluster.ts";
import { peakMegabytes } from "../rig/processes.ts";
import { type Rig, SCALE } from "../rig/rig.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";
import { timeDrift } from "./drift.ts";

/** Until it is ready, which is when its caches are full. */
async function timeStart(cluster: Cluster, program: string) {
  await cluster.stop(program);
  const ms = await elapsedMs(() => cluster.restart(program));
  return { ms, megabytes: peakMegabytes(await cluster.pidOf(program)) };
}

const WORK = {
  drift: timeDrift,
  "webhook start": (cluster: Cluster) => timeStart(cluster, "webhook"),
  "controller start": (cluster: Cluster) => timeStart(cluster, "controller").finally(() => cluster.stop("controller")),
};

/** To grow no faster than linearly is to cost at most that many times as much. */
export function growthRows(name: string, large, small): Row[] {
  const row = { work: `x${SCALE}: ${name}`, goal: atMost(SCALE) };
  return [
    { ...row, unit: "s", figure: large.ms / 1000, baseline: small.ms / 1000 },
    { ...row, unit: "MB", figure: large.megabytes, baseline: small.megabytes },
  ];
}

export async function scaling(rig: Rig): Promise<Row[]> {
  const [whole, tenth] = [await rig.cluster(), await rig.smallCluster()];
  const rows: Row[] = [];
  for (const [name, measure] of Object.entries(WORK)) {
    const { large, small } = await interleave(
      { rounds: 2 },
      { large: () => measure(whole), small: () => measure(tenth) },
    );
    rows.push(...growthRows(name, large, small));
  }
  return rows;
}
