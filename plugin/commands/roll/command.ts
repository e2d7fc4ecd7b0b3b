import { examine, NO_EXPLANATIONS } from "../../../shared/disruption/drift/claim-drift.ts";
import { planRoll, restamped } from "../../../shared/disruption/restamp.ts";
import { count } from "../../../shared/util/words.ts";
import { readWorkloads } from "../../cli/cluster.ts";
import { defineCommand } from "../../cli/command.ts";
import { poolOf } from "../../cli/fleet.ts";
import { warnAll } from "../../output/layout.ts";
import { reportDrift } from "../drift/report.ts";
import { carryOut, chooseClaims, claimChoice } from "./restamp-claims.ts";

export default defineCommand({
  usage: "roll [names..]",
  describe: "Replace chosen nodes through drift, so that budgets and PDBs apply",
  options: claimChoice,
  examples: [
    ["roll aks-web-x7k2p aks-web-9fq4d", "Replace two nodes"],
    ["roll -l topology.kubernetes.io/zone=westus2-1 --yes", "Replace a zone's nodes, from a script"],
  ],
  async run(args, context) {
    const { fleet, claims } = await chooseClaims(context, args);
    // A wide selection means the nodes of pools. One outside them is refused only when it is asked for by name.
    const chosen = args.names?.length ? claims : claims.filter((claim) => poolOf(fleet, claim));
    const steps = chosen.map((claim) => planRoll(fleet, claim));
    const marked = steps.filter(({ action }) => action === "write").map(restamped);

    const now = context.clock.now();
    const findings = marked.map((claim) => examine(fleet, claim, NO_EXPLANATIONS));
    const report = reportDrift(fleet, findings, await readWorkloads(await context.kube(), marked), now);
    const paces = new Map(report.pools.map(({ nodePool, pace }) => [nodePool, pace]));
    const outlooks = new Map(
      report.claims.map(({ name, nodePool, blockedBy }) => [
        name,
        blockedBy.length > 0
          ? blockedBy.map(({ message }) => `will wait: ${message}`)
          : [`budget allows ${paces.get(nodePool ?? "")}`],
      ]),
    );

    await carryOut(context, args.dryRun, {
      steps,
      verb: "roll",
      describe: ({ metadata }) => outlooks.get(metadata.name) ?? [],
      advise: () => warnAll(context, report.warnings),
      question: `Replace ${count(marked.length, "node")}?`,
      done: `Marked ${count(marked.length, "node")}. Follow with "drift --watch", or call off with "accept".`,
    });
  },
});
