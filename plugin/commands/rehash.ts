import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { UserError } from "../../shared/errors.ts";
import { CLASS_VERSIONS } from "../../shared/hash/stamp.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { whoManages } from "../../shared/ownership.ts";
import { applyRehash, type RehashResult } from "../../shared/rehash/apply.ts";
import { CLASSES } from "../../shared/rehash/kinds.ts";
import { planRehash, type RehashPlan, writesOf } from "../../shared/rehash/plan.ts";
import { defineCommand, dryRunFlag, outputFlags, yesFlag } from "../command.ts";
import type { Context } from "../context.ts";
import { notFound } from "../suggest.ts";
import { concludeRehash, confirmRehash, printRehash, summarize, warnAbout } from "./rehash/report.ts";

type Plan = RehashPlan<NodeClass>;

function wholeNumber(flag: string, least: number) {
  return (value: string | string[]): number => {
    const text = String([value].flat().at(-1));
    if (/^\d{1,6}$/.test(text) && Number(text) >= least) return Number(text);
    throw new UserError(`--${flag} "${text}" must be a whole number of at least ${least}`);
  };
}

function select(classes: NodeClass[], names: string[]): NodeClass[] {
  if (names.length === 0) return classes;
  const byName = new Map(classes.map((nodeClass) => [nodeClass.metadata.name, nodeClass]));
  return [...new Set(names)].map((name) => {
    const nodeClass = byName.get(name);
    if (!nodeClass) throw notFound("AKSNodeClass", name, [...byName.keys()]);
    return nodeClass;
  });
}

/** The classes are read last, so that no claim can have been built from a newer spec than the one it is judged by. */
async function readClassesWithClaims(kube: KubeClient, names: string[]): Promise<[NodeClass, NodeClaim[]][]> {
  const claims = await kube.claims.list();
  const classes = select(await kube.classes.list(), names);
  const claimsByClass = new Map<string | undefined, NodeClaim[]>(classes.map(({ metadata }) => [metadata.name, []]));
  for (const claim of claims) claimsByClass.get(CLASSES.ownerNameOf(claim))?.push(claim);
  return classes.map((nodeClass) => [nodeClass, claimsByClass.get(nodeClass.metadata.name) ?? []]);
}

async function applyAll(plans: Plan[], kube: KubeClient, concurrency: number, context: Context) {
  const total = plans.reduce((sum, plan) => sum + writesOf(plan), 0);
  let done = 0;
  const onProgress = () => context.progress(`Rehashing: ${++done} of ${total}`);
  const deps = {
    owners: kube.classes,
    claims: kube.claims,
    concurrency,
    onProgress,
    signal: context.host.interrupted(),
  };
  const results: RehashResult<NodeClass>[] = [];
  for (const plan of plans) results.push(await applyRehash(plan, deps));
  return results;
}

export default defineCommand({
  usage: "rehash [names..]",
  describe: "Move node classes and their claims to one hash version, and repair missing stamps",
  options: (parser) =>
    parser.positional("names", { type: "string", array: true, describe: "Node classes" }).options({
      all: { type: "boolean", default: false, describe: "Every node class" },
      "to-version": {
        type: "string",
        choices: CLASS_VERSIONS,
        requiresArg: true,
        describe: "Hash version to move to. Beside another Karpenter, the class's own by default; else the newest",
      },
      concurrency: {
        type: "string",
        default: "32",
        coerce: wholeNumber("concurrency", 1),
        describe: "Claims written at once",
      },
      qps: {
        type: "string",
        default: "200",
        coerce: wholeNumber("qps", 0),
        describe: "Most requests a second; 0 for no limit",
      },
      ...dryRunFlag,
      ...yesFlag,
      ...outputFlags,
    }),
  examples: [
    ["rehash --all --dry-run", "See which stamps are missing or behind"],
    ["rehash default --to-version v3", "Migrate one class and its claims"],
  ],
  async run({ names = [], all, toVersion, dryRun, concurrency, qps }, context) {
    if (all === names.length > 0) throw new UserError("name one or more node classes, or pass --all, but not both");
    const kube = await context.kube({ qps, burst: qps });
    const [ownership, classes] = await Promise.all([
      whoManages(kube, context.clock.now()),
      readClassesWithClaims(kube, names),
    ]);
    const options = { companion: ownership.mode === "companion", toVersion };
    const plans = classes.map(([nodeClass, claims]) => planRehash(CLASSES, nodeClass, claims, options));
    warnAbout(plans, ownership, context);

    if (!dryRun) await confirmRehash(plans, context);
    const results = dryRun ? plans : await applyAll(plans, kube, concurrency, context);
    await printRehash(results, { mode: ownership.mode, dryRun }, context);
    if (results.length > 0) context.note(summarize(results, dryRun));
    concludeRehash(results);
  },
});
