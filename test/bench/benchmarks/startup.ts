import assert from "node:assert/strict";
import { join } from "node:path";
import { ROOT } from "../../support/run.ts";
import { atMost, type Row } from "../report.ts";
import { timePlugin, timeProgram } from "../rig/processes.ts";
import { interleave } from "../rig/sampling.ts";

const MANIFEST = join(ROOT, "manifests/examples/general.yaml");

export async function startup(): Promise<Row[]> {
  const printing = (pattern: RegExp) => ({ check: (stdout) => assert.match(stdout, pattern) });
  const { bare, help, hash } = await interleave(
    { rounds: 31, warmUps: 2 },
    {
      bare: () => timeProgram(process.execPath, ["-e", "0"], {}),
      help: () => timePlugin(["--help"], printing(/rehash/)),
      hash: () => timePlugin(["hash", "-f", MANIFEST], printing(/AKSNodeClass +general +\d+/)),
    },
  );
  return [
    { work: "--help", unit: "ms", figure: help.ms, baseline: bare.ms, goal: atMost(3.5) },
    { work: "hash -f", unit: "ms", figure: hash.ms, baseline: bare.ms, goal: atMost(5) },
  ];
}
