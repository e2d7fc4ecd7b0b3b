import { cpus, loadavg, totalmem } from "node:os";
import { flagsOf, runConfined } from "../support/script.ts";
import { consolidation, search } from "./benchmarks/consolidation.ts";
import { drift } from "./benchmarks/drift.ts";
import { generated } from "./benchmarks/generated.ts";
import { hash } from "./benchmarks/hash.ts";
import { idle } from "./benchmarks/idle.ts";
import { launch } from "./benchmarks/launch.ts";
import { outcomes } from "./benchmarks/outcomes.ts";
import { packing, planning } from "./benchmarks/packing.ts";
import { pods } from "./benchmarks/pods/pods.ts";
import { assess, previews } from "./benchmarks/previews.ts";
import { rehash } from "./benchmarks/rehash.ts";
import { reviews } from "./benchmarks/reviews.ts";
import { scaling } from "./benchmarks/scaling.ts";
import { startup } from "./benchmarks/startup.ts";
import { simulator, traces } from "./benchmarks/traces.ts";
import { writes } from "./benchmarks/writes.ts";
import { formatRows, isMissed, type Row } from "./report.ts";
import { Rig } from "./rig/rig.ts";

// Those that need no cluster come first, while nothing else is running.
const BENCHMARKS = {
  hash,
  planning,
  search,
  previews,
  assess,
  simulator,
  startup,
  generated,
  outcomes,
  traces,
  packing,
  consolidation,
  launch,
  pods,
  idle,
  drift,
  reviews,
  writes,
  scaling,
  rehash,
};
const NAMES = Object.keys(BENCHMARKS);

const { names, nodes, launches } = flagsOf("bench")
  .command("$0 [names..]", "Measures each figure beside its baseline. Exits 1 if a goal is missed.")
  .positional("names", { type: "string", array: true, choices: NAMES, default: NAMES, defaultDescription: "all" })
  .option("nodes", { type: "number", default: 5000, describe: "Size of the cluster" })
  .option("launches", { type: "number", default: 300, describe: "Claims to launch at once" })
  .check((flags) => {
    const bad = ["nodes", "launches"].find((name) => !Number.isSafeInteger(flags[name]) || flags[name] < 100);
    return bad ? `--${bad} must be a whole number, 100 or more` : true;
  })
  .parseSync();

const startedAt = Date.now();
const progress = (text: string) => console.error(`[${Math.round((Date.now() - startedAt) / 1000)}s] ${text}`);

function describeMachine(): string {
  const hardware = `${cpus().length} x ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)}`;
}

async function main(): Promise<boolean> {
  console.log(describeMachine());
  const rig = new Rig({ nodes, launches, progress });
  const rows: Row[] = [];
  try {
    for (const name of NAMES.filter((name) => names.includes(name))) {
      progress(name);
      for await (const row of await BENCHMARKS[name](rig)) rows.push(row);
    }
  } finally {
    if (rows.length > 0) console.log(`\n${formatRows(rows)}\n`);
    await rig.down();
  }
  progress(`goals missed: ${rows.filter(isMissed).length}`);
  return !rows.some(isMissed);
}

await runConfined(main);
