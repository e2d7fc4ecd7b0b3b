// The commands, the controller and the observer, with 30 pods on every node.
import assert from "node:assert/strict";
import { atMost, NONE, type Row, under } from "../../report.ts";
import { startCluster } from "../../rig/cluster.ts";
import { addPods, PODS_PER_NODE } from "../../rig/pods.ts";
import { totalOf } from "../../rig/requests.ts";
import { type Rig, SCALE } from "../../rig/rig.ts";
import { timeCommands } from "./commands.ts";
import { timePendingPodAlone, watchBlockedRoll, watchServices } from "./services.ts";

/** Two pairs, each a cluster and one ten times as large. */
const SHARES_OF_NODES = [1 / 50, 1 / 10, 1 / 5, 1];

async function measure(size: number, { progress }: Rig, withBlockedRoll: boolean) {
  const cluster = await startCluster(size, progress);
  try {
    await addPods(cluster);
    assert.equal((await cluster.kube.pods.listCached({ trim: () => 1 })).length, size * PODS_PER_NODE);
    progress(`  with ${size * PODS_PER_NODE} pods`);
    const commands = await timeCommands(cluster);
    progress("  the controller and the observer");
    const { replica, ...services } = await watchServices(cluster);
    return {
      size,
      commands,
      services,
      blocked: withBlockedRoll ? await watchBlockedRoll(cluster, replica) : undefined,
    };
  } finally {
    await cluster.down();
  }
}

function commandRows({ size, commands }): Row[] {
  return Object.entries(commands).flatMap(([work, { ms, listsMs, ratios, megabytes }]) => [
    { work: `${size}: ${work}`, unit: "s", figure: ms / 1000, baseline: listsMs / 1000, ratios, goal: atMost(1.5) },
    { work: "  peak", unit: "MB", figure: megabytes, goal: under(600) },
  ]);
}

function serviceRows({ size, services, blocked }, aloneMs: number): Row[] {
  const { controller, observer, pendingMs } = services;
  const idleRows = Object.entries({ controller, observer }).flatMap(([name, idle]) => [
    { work: `${size}: idle ${name}, peak`, unit: "MB", figure: idle.megabytes, goal: under(500) },
    { work: `  writes but leases ${Object.keys(idle.writes)}`, unit: "", figure: totalOf(idle.writes), goal: NONE },
    { work: "  slowest probe", unit: "ms", figure: idle.slowestProbeMs },
    { work: "  start", unit: "s", figure: idle.ms / 1000 },
  ]);
  return [
    ...idleRows,
    { work: `${size}: pending pod to claim`, unit: "ms", figure: pendingMs, baseline: aloneMs, goal: atMost(1.5) },
    ...(blocked
      ? [
          {
            work: `${size}: blocked roll, lists ${Object.keys(blocked.lists)}`,
            unit: "",
            figure: totalOf(blocked.lists),
            goal: NONE,
          },
          { work: "  slowest probe", unit: "ms", figure: blocked.slowestProbeMs },
        ]
      : []),
  ];
}

function growthRows(large, small): Row[] {
  const all = ({ commands, services: { controller, observer } }) => ({ ...commands, controller, observer });
  return Object.entries(all(large)).flatMap(([name, { ms, megabytes, isNamed }]) => {
    const [work, tenth] = [`${small.size} to ${large.size}: ${name}`, all(small)[name]];
    return [
      { work, unit: "s", figure: ms / 1000, baseline: tenth.ms / 1000, goal: atMost(isNamed ? 3 : 12) },
      { work: "  peak", unit: "MB", figure: megabytes, baseline: tenth.megabytes, goal: atMost(12) },
    ];
  });
}

/** Gives each size's rows as it goes, so that a machine too small for the last size still reports the others. */
export async function* pods(rig: Rig): AsyncGenerator<Row> {
  const aloneMs = await timePendingPodAlone();
  const results = [];
  for (const share of SHARES_OF_NODES) {
    const result = await measure(Math.ceil(rig.nodes * share), rig, share >= 1 / 5);
    const tenth = results.find(({ size }) => size === Math.ceil(result.size / SCALE));
    results.push(result);
    yield* [...commandRows(result), ...serviceRows(result, aloneMs), ...(tenth ? growthRows(result, tenth) : [])];
  }
}
