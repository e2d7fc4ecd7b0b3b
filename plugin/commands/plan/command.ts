import type { WorkloadManifest } from "../../../shared/api/manifests/admit.ts";
import { asDeployed } from "../../../shared/api/manifests/pod-templates.ts";
import { Annotation } from "../../../shared/api/names.ts";
import type { CapacityBuffer } from "../../../shared/api/objects.ts";
import { bufferReports, reportBuffers, summaryOfBuffer } from "../../../shared/explain/buffers.ts";
import { stoppedWarnings } from "../../../shared/model/cluster-state.ts";
import { asUnschedulable, podsToProvision } from "../../../shared/model/pods.ts";
import { decide, METHODS } from "../../../shared/planner/decide.ts";
import { withoutSchedule } from "../../../shared/planner/provisioning/buffer-demand.ts";
import type { Purchases } from "../../../shared/planner/provisioning/purchases.ts";
import { nothingToBuy } from "../../../shared/planner/provisioning/purchases.ts";
import { withWorkloads } from "../../../shared/simulation/manifests.ts";
import { Refusal, UserError } from "../../../shared/util/errors.ts";
import { count } from "../../../shared/util/words.ts";
import { defineCommand, outputFlags, snapshotFlag } from "../../cli/command.ts";
import { manifestFlags } from "../../cli/manifests.ts";
import { loadSizes, namesFiles, offeringFlags, rulesFlag, worldIn } from "../../cli/offerings.ts";
import { remark, warnAll } from "../../output/layout.ts";
import { asExported, emptyCluster, namespaceOfContext, readCluster, withPoolsOf } from "./cluster.ts";
import { readFiles } from "./files.ts";
import { printReport, reportOf } from "./report.ts";

export default defineCommand({
  usage: "plan",
  describe: "Show what would be bought for pending pods and for workloads in files; exit 1 if a pod fits nowhere",
  options: (parser) =>
    parser.options({
      ...manifestFlags,
      filename: {
        ...manifestFlags.filename,
        demandOption: false,
        describe: "Workloads, NodePools and AKSNodeClasses to take as applied; - for stdin",
      },
      namespace: {
        alias: "n",
        type: "string",
        requiresArg: true,
        describe: "For objects in the files that name none (default: the context's)",
      },
      offline: { type: "boolean", default: false, describe: "Plan for an empty cluster, from the files alone" },
      ...outputFlags,
      ...snapshotFlag,
      ...offeringFlags,
      ...rulesFlag,
    }),
  examples: [
    ["plan", "What would be bought for the pods that are pending now?"],
    ["plan -f deployment.yaml", "What would applying this cost?"],
    ["plan --offline -f pool.yaml -f app/ --skus skus.json --prices prices.json", "With no cluster and no Azure login"],
  ],
  async run(args, context) {
    if (args.offline && context.snapshot) throw new UserError("--offline reads no cluster; leave out it or --snapshot");

    const ofContext = args.offline ? "default" : await namespaceOfContext(context);
    const files = await readFiles(context, { ...args, namespace: args.namespace ?? ofContext });
    if (args.offline && files.pools.length === 0) {
      throw new UserError("--offline reads no NodePools from a cluster; give a NodePool and its AKSNodeClass with -f");
    }
    const now = context.clock.now();
    const live = args.offline ? emptyCluster() : await readCluster(context);
    const warn = (message: string) => context.warn(message);
    const opened = files.workloads.map((each) => asIfOpen(each, now, warn));
    const workloads = asDeployed(opened, live, warn);
    const pools = live.ownership.isAbsent && files.pools.length === 0 ? await asExported(context, args, live) : files;
    const { state, pods: added } = withWorkloads(withPoolsOf(live, pools, now), workloads);
    const waiting = podsToProvision(state, now).length + added.length;
    // With nothing to plan, nobody should need a login. A file that was named is checked all the same.
    const sizes =
      waiting + state.buffers.length > 0 || namesFiles(args) ? await loadSizes(context, args, live, state) : undefined;
    context.progress(`Planning for ${count(waiting, "pod")}`);
    const world = worldIn(context, state.with({ pods: [...state.pods, ...added.map(asUnschedulable)] }), sizes, args);
    const { purchases = nothingToBuy(), buffers } = decide(world, [METHODS.provisioning]).provisioning ?? {};

    const report = reportOf(world, withBufferClaims(purchases, buffers?.purchases));
    const spare = buffers ? reportBuffers(world, buffers) : bufferReports(world);
    if (context.isStructured) await context.document({ ...report, buffers: spare, warnings: context.warned });
    else {
      printReport(context, report, args.output === "wide");
      for (const each of spare) remark(context, summaryOfBuffer(each));
    }
    warnAll(context, stoppedWarnings(state.ownership));
    if (report.unschedulable.length > 0) throw new Refusal("");
  },
});

/** The lower bound is left out, as buffers also use the gaps on the nodes that are bought for real pods. */
function withBufferClaims(real: Purchases, spare: Purchases | undefined): Purchases {
  if (!spare?.claims.length) return real;
  const price = (real.hourlyPrice ?? NaN) + (spare.hourlyPrice ?? NaN);
  const claims = [...real.claims, ...spare.claims];
  return { ...real, claims, hourlyPrice: Number.isNaN(price) ? undefined : price, lowerBound: undefined };
}

/** Whoever plans a CapacityBuffer wants to know what it buys, whatever the time is now. */
function asIfOpen(manifest: WorkloadManifest, now: number, warn: (message: string) => void): WorkloadManifest {
  if (manifest.kind !== "CapacityBuffer") return manifest;
  const buffer = manifest.object as CapacityBuffer;
  const object = withoutSchedule(buffer, now);
  if (object.metadata.annotations?.[Annotation.schedule] !== buffer.metadata.annotations?.[Annotation.schedule])
    warn(
      `CapacityBuffer ${buffer.metadata.name} is priced as if it were always open; it keeps room only in its schedule`,
    );
  return { ...manifest, object };
}
