import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MINUTE } from "../../shared/util/clock.ts";
import { flagsOf, runConfined } from "../support/script.ts";
import { check } from "./checker.ts";
import { report } from "./report.ts";
import { soak } from "./soak.ts";
import { totalOf } from "./storm.ts";

const FAULTS_PER_PROGRESS_LINE = 100;

const { seed, faults, minutes, keep } = flagsOf("soak")
  .usage("$0 [options]\n\nCauses faults in a sandbox while its pools scale and roll, then checks it.")
  .option("seed", { type: "number", default: 1, describe: "Decides the order and timing of the faults" })
  .option("faults", { type: "number", default: 1000, describe: "How many must take effect" })
  .option("minutes", { type: "number", default: 20, describe: "Fail if they have not after this long" })
  .option("keep", { type: "boolean", default: false, describe: "Keep the logs and evidence of a run that passes too" })
  .check((flags) => {
    const bad = ["seed", "faults", "minutes"].find((name) => !Number.isSafeInteger(flags[name]) || flags[name] < 1);
    return bad ? `--${bad} must be a whole number, 1 or more` : true;
  })
  .parseSync();

const progress = (text: string) => void process.stderr.write(`${text}\n`);

function save({ logs, secrets: _, ...evidence }, journal): string {
  const folder = mkdtempSync(join(tmpdir(), `aks-karpenter-soak-${seed}-`));
  for (const [source, text] of Object.entries(logs)) writeFileSync(join(folder, `${source}.log`), text);
  writeFileSync(join(folder, "faults.log"), journal.join("\n"));
  writeFileSync(join(folder, "evidence.json"), JSON.stringify(evidence));
  return folder;
}

async function main(): Promise<boolean> {
  const startedAt = Date.now();
  const journal = [];
  const onFault = (fault) => {
    journal.push(JSON.stringify({ time: new Date(), ...fault }));
    if (fault.total % FAULTS_PER_PROGRESS_LINE === 0) progress(`  ${fault.total} of ${faults}`);
  };
  const { tally, evidence } = await soak({ seed, faults, limitMs: minutes * MINUTE, onPhase: progress, onFault });
  const breaches = check(evidence);
  process.stdout.write(`\n${report({ seed, tally, evidence, breaches, durationMs: Date.now() - startedAt })}\n`);

  const isComplete = totalOf(tally) >= faults && Object.values(tally).every(Boolean);
  if (!isComplete) progress("\nTime ran out before enough faults, and one of each kind; raise --minutes");
  const hasPassed = isComplete && Object.keys(breaches).length === 0;
  if (keep || !hasPassed) progress(`\nLogs and evidence are in ${save(evidence, journal)}`);
  return hasPassed;
}

await runConfined(main);
