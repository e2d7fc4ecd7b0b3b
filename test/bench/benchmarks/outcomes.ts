// Whether seeded changes and zone failures end in the sandbox as `diff` and `whatif` said that they would.

import pMap from "p-map";
import { isTrue } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { ownerOf } from "../../../shared/api/pods.ts";
import { ClusterState } from "../../../shared/model/cluster-state.ts";
import { isGrowing } from "../../../shared/planner/busy.ts";
import { SECOND } from "../../../shared/util/clock.ts";
import { sum } from "../../../shared/util/collections.ts";
import { merged } from "../../../shared/util/json.ts";
import { dice } from "../../simulation/generated.ts";
import { ZONES } from "../../simulation/scenario.ts";
import { sleep } from "../../soak/patience.ts";
import { HURRIED } from "../../support/consolidating.ts";
import { fleetOf } from "../../support/fleet.ts";
import { nodePool, requirement } from "../../support/objects.ts";
import { startSandbox } from "../../support/start-sandbox.ts";
import { NONE, type Row, within } from "../report.ts";

const SEEDS = [1, 2, 3, 4];
/** Longer than a launch backs off for the first time. */
const QUIET_MS = 25 * SECOND;
/** A preview waits for every timer, so here they must all run out within that time. The previews read the same settings. */
const SETTINGS = { ...HURRIED, CONSOLIDATION_BACKOFF: "2s", NODE_NOT_READY_TIMEOUT: "5s", REPAIR_DRAIN_TIMEOUT: "5s" };

const requiring = (...cores) => ({
  template: {
    spec: {
      requirements: [
        requirement(Label.capacityType, "on-demand"),
        requirement(Label.zone, ...ZONES),
        requirement("karpenter.azure.com/sku-family", "D"),
        requirement("karpenter.azure.com/sku-cpu", ...cores),
      ],
    },
  },
});
const OPEN = { disruption: { consolidateAfter: "0s" } };
/** The last leaves the largest pods without a size. */
const CHANGES = [OPEN, { ...OPEN, ...requiring("8", "16") }, requiring("4"), requiring("2")];

/** The first is tied to a zone, and the second is spread over them. None waits long on a node that is lost. */
function deployments({ pick }) {
  return ["tied", "spread", "a", "b", "c", "large"].map((app) => {
    const labelSelector = { matchLabels: { app } };
    const spread = { maxSkew: 1, topologyKey: Label.zone, whenUnsatisfiable: "DoNotSchedule", labelSelector };
    const requests = { cpu: app === "large" ? "3" : pick(["500m", "1", "1500m"]), memory: pick(["1Gi", "2Gi"]) };
    const spec = {
      containers: [{ name: "app", image: "app", resources: { requests } }],
      tolerations: [
        { key: "node.kubernetes.io/not-ready", operator: "Exists", effect: "NoExecute", tolerationSeconds: 1 },
      ],
      nodeSelector: app === "tied" ? { [Label.zone]: ZONES[0] } : undefined,
      topologySpreadConstraints: app === "spread" ? [{ ...spread, nodeTaintsPolicy: "Honor" }] : undefined,
    };
    const template = { metadata: { labels: { app } }, spec };
    const replicas = app === "large" ? 2 : pick([10, 14, 18]);
    return {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata: { name: app },
      spec: { replicas, selector: labelSelector, template },
    };
  });
}

const differences = (said, seen) =>
  [...new Set([...said, ...seen])].filter((it) => said.includes(it) !== seen.includes(it)).length;

async function play(seed): Promise<Row[]> {
  const sandbox = await startSandbox({ workloads: true, controllerEnv: SETTINGS });
  const { kube, azure } = sandbox;
  const ask = async (args, input = "") => JSON.parse((await sandbox.plugin([...args, "-o", "json"], { input })).stdout);
  const pods = () => kube.pods.in("default").list();
  const price = async () => sum((await ask(["cost"])).items, ({ hourlyPrice }) => hourlyPrice);
  /** A pool that has just grown keeps spare room for a while, which a final price must not have. */
  async function rest({ isFinal = false } = {}) {
    for (let [before, since] = ["", Date.now()]; Date.now() - since < QUIET_MS; await sleep(2 * SECOND)) {
      const [claims, pool] = [await kube.claims.list(), await kube.pools.get("general")];
      const state = new ClusterState({ claims }, { mode: "standalone", reason: "it is a sandbox" });
      const stages = claims.map((claim) => [claim.metadata.name, state.isLeaving(claim)]);
      const now = JSON.stringify([stages, (await pods()).map(({ spec }) => spec.nodeName)]);
      const isBusy =
        claims.some((claim) => !isTrue(claim, "Initialized")) || (isFinal && isGrowing(state, pool, Date.now()));
      if (now !== before || isBusy) [before, since] = [now, Date.now()];
      // After a search that found nothing, the next comes in minutes, or with a change.
      await kube.pools.patch("general", { metadata: { annotations: { lookedAt: String(Date.now()) } } });
    }
  }
  try {
    const lots = dice(seed);
    const disruption = { consolidateAfter: "Never", budgets: [{ nodes: "50%" }] };
    const [pool, workloads] = [
      nodePool("general", "default", { ...requiring("4", "8"), disruption }),
      deployments(lots),
    ];
    await fleetOf(sandbox).addClass();
    await sandbox.apply([pool, ...workloads]);
    await rest();
    await sandbox.apply(
      workloads.map((each) =>
        merged(each, { spec: { replicas: Math.ceil(each.spec.replicas * lots.pick([0.4, 0.7])) } }),
      ),
    );
    await rest();

    const changed = merged(pool, { spec: CHANGES[seed % CHANGES.length] });
    const diff = await ask(["diff", "-f", "-"], JSON.stringify(changed));
    await sandbox.apply(changed);
    await rest({ isFinal: true });
    const held = (await kube.claims.list())
      .filter((claim) => isTrue(claim, "Drifted"))
      .map(({ status }) => status.nodeName);
    const afterChange = await price();

    const whatIf = await ask(["whatif", "--lose-zone", ZONES[0]]);
    await azure.fail({ operation: "create-vm", zone: "1", error: "ZonalAllocationFailed" });
    for (const { name, zones } of await azure.vms())
      if (zones?.[0] === "1") await azure.setHealth({ name, health: "not-ready" });
    await rest({ isFinal: true });
    const waiting = (await pods())
      .filter((pod) => !isDeleting(pod) && !isTrue(pod, "Ready"))
      .map((pod) => ownerOf(pod).name);
    const down = whatIf.items.filter(({ recovers }) => !recovers).map(({ name }) => `default/${name}`);

    const row = (work, figure, baseline?) => ({
      work: `seed ${seed}: ${work}`,
      unit: "",
      figure,
      baseline,
      goal: baseline ? within(0.1) : NONE,
    });
    return [
      row(
        `diff, nodes held that differ, of ${held.length}`,
        differences(
          diff.stranded.map(({ node }) => node),
          held,
        ),
      ),
      row("diff, price", diff.hourlyPrice.after, afterChange),
      row(`whatif, workloads down that differ, of ${new Set(waiting).size}`, differences(down, waiting)),
      row("whatif, price", whatIf.hourlyPrice.after, await price()),
    ];
  } finally {
    await sandbox.down();
  }
}

export const outcomes = async (): Promise<Row[]> => (await pMap(SEEDS, play, { concurrency: 2 })).flat();
