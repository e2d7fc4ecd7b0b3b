import { settledState } from "../../../shared/explain/preview/settled.ts";
import { withUpgrade } from "../../../shared/explain/preview/upgrade.ts";
import { stoppedWarnings } from "../../../shared/model/cluster-state.ts";
import { SCHEDULING_KINDS } from "../../../shared/model/kinds.ts";
import { Refusal, UserError } from "../../../shared/util/errors.ts";
import { count } from "../../../shared/util/words.ts";
import { allContextsFlag, defineCommand, OUTPUT_FORMATS, outputFlags, snapshotFlag } from "../../cli/command.ts";
import { tuneForSimulation, tuneForSize } from "../../cli/engine.ts";
import { kubernetesVersionFlag } from "../../cli/galleries.ts";
import { located } from "../../cli/manifests.ts";
import { offeringFlags, rulesFlag, sizesIfAny, worldIn } from "../../cli/offerings.ts";
import { warnAll } from "../../output/layout.ts";
import { type FileArgs, fileFlags, readFiles } from "./files.ts";
import { withImagePlans } from "./images.ts";
import { reportMarkdown } from "./markdown.ts";
import { diffOffline } from "./offline.ts";
import { Predictor } from "./predict.ts";
import { printList, printReport } from "./print.ts";
import { propose } from "./proposal.ts";
import { documentOf, reportOn } from "./report.ts";
import { failuresOf, type Thresholds, thresholdFlags, thresholdsOf } from "./thresholds.ts";

tuneForSimulation();

export default defineCommand({
  usage: "diff",
  describe: "Preview which nodes a change would replace or remove; exit 1 if any",
  options: (parser) =>
    parser.options({
      ...fileFlags,
      replace: {
        type: "boolean",
        default: false,
        describe: "Take each file as the whole spec, instead of merging as kubectl apply does",
      },
      "kubernetes-version": { type: "string", requiresArg: true, describe: "Also upgrade the cluster to this version" },
      offline: { type: "boolean", default: false, describe: "Only compare --base with the files; needs no cluster" },
      ...snapshotFlag,
      ...allContextsFlag,
      ...outputFlags,
      output: { ...outputFlags.output, choices: [...OUTPUT_FORMATS, "markdown"] },
      ...thresholdFlags,
      ...offeringFlags,
      ...rulesFlag,
    }),
  examples: [
    ["diff -f nodeclass.yaml", "What would this edit replace?"],
    ["diff -k prod --base ../main/prod -o markdown", "A comment for a pull request, deletions included"],
    ["diff -f pools --max-replaced 10% --max-down 0", "Pass a small roll that takes no workload down"],
    ["diff --kubernetes-version 1.35", "What would an upgrade replace?"],
    ["diff --kubernetes-version 1.35 --all-contexts", "The same for every cluster in the kubeconfig"],
    ["diff --offline -f pools --base ../main/pools", "Without a cluster: which NodePools would lose their nodes?"],
  ],
  async run(args, context) {
    const thresholds = thresholdsOf(args);
    const version = kubernetesVersionFlag(args.kubernetesVersion);
    checkChoices(args, thresholds);
    if (args.offline) return diffOffline(context, await readFiles(args, context), args.output);

    // The dry run and the CRDs are extras. Without a cluster, what is wrong with a file is still the more useful error.
    const predictor = new Predictor(await context.kube().catch(() => undefined), context.snapshot);
    const files = await readFiles(args, context, () => predictor.crds().catch(() => undefined));
    const source = await context.cluster();
    context.progress("Reading the cluster");
    const state = await source.read({ kinds: [...SCHEDULING_KINDS, "removals"], fresh: true });
    const now = context.clock.now();
    tuneForSize(state);

    const byFiles = await propose(files, state, predictor, args.replace);
    const proposed = version ? withUpgrade(state, byFiles, version) : byFiles;
    const [{ changes, unchecked }, { sizes, problem }] = await Promise.all([
      withImagePlans(context, args, state, proposed, now),
      sizesIfAny(context, args, state, settledState(state, { proposals: proposed.proposals }, now)),
    ]);
    context.progress("Simulating the change");
    const workloads = located(files.workloads, files.workloads.length > 0 ? await context.defaultNamespace() : "");
    const report = reportOn(worldIn(context, state, sizes, args), { ...changes, workloads }, state.ownership.mode);
    report.unchecked.push(...unchecked);
    if (files.unreadWorkloads > 0) {
      const message = `${count(files.unreadWorkloads, "workload")} of the files could not be read; see the warnings`;
      report.unchecked.push({ subject: "stranded", message });
    }
    const found = [
      ...stoppedWarnings(state.ownership),
      ...report.warnings,
      ...predictor.caveats,
      ...(problem ? [problem] : []),
    ];
    report.warnings = [...context.warned, ...found];
    const failures = failuresOf(report, thresholds, now);
    const shown = thresholds.given.length > 0 ? failures : undefined;

    if (context.isStructured) await context.document(documentOf(report, failures));
    else if (args.output === "markdown") context.line(reportMarkdown(report, shown, now));
    else {
      printReport(context, report, args.output === "wide", now);
      if (shown?.length) printList(context, "The check fails", shown);
      else if (shown) context.line("That is within the thresholds.");
      warnAll(context, found);
    }
    if (failures.length > 0) throw new Refusal("");
  },
});

function checkChoices(args: FileArgs & { offline: boolean; kubernetesVersion?: string }, { given }: Thresholds): void {
  const upgrades = args.kubernetesVersion !== undefined;
  if (!args.filename && !args.kustomize && !args.base && !upgrades) {
    throw new UserError("there is nothing to compare; pass -f, -k or --kubernetes-version");
  }
  if (!args.offline) return;
  if (!args.base) throw new UserError("--offline needs --base, the files as they were");
  const [flag] = upgrades ? ["kubernetes-version"] : given;
  if (flag) throw new UserError(`--${flag} needs to know the nodes, which --offline does not; leave one of them out`);
}
