import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { beforeAll, describe, expect, it } from "vitest";
import { isTrue } from "../../shared/api/conditions.ts";
import { describeImage } from "../../shared/provider/images/ids.ts";
import { merged } from "../../shared/util/json.ts";
import { diff, withBudgets } from "../support/drift/stage.ts";
import { fleetOf, namesOf, until } from "../support/fleet.ts";
import { nodeClass, nodePool, requirement } from "../support/objects.ts";
import { scratchFolder } from "../support/run.ts";
import { useSandbox } from "../support/sandbox.ts";
import { container, deployment, namespace, ON_DEMAND } from "./provisioning/objects.ts";

const sandbox = useSandbox({
  workloads: true,
  timings: { vmCreateMs: 0, vmDeleteMs: 0, extensionMs: 0, pollSeconds: 0 },
  controllerEnv: { TERMINATION_POLL_INTERVAL: "200ms" },
});
const fleet = fleetOf(sandbox);
const PIN = "aks-karpenter.io/image-version";

beforeAll(() => sandbox.azure.setLimits({ throttling: false }));

async function report(objects, ...args) {
  const { code, stdout, stderr } = await diff(sandbox, objects, { args: [...args, "-o", "json"] });
  expect(stdout, stderr).not.toBe("");
  return { code, ...JSON.parse(stdout) };
}

function fileWith(objects) {
  const file = join(scratchFolder(), "base.json");
  writeFileSync(file, objects.map((object) => JSON.stringify(object)).join("\n"));
  return file;
}

const withCpu = (cpu) => ({
  template: { spec: { requirements: [ON_DEMAND, requirement("karpenter.azure.com/sku-cpu", cpu)] } },
});

it("does not pass files with a workload that it cannot read, unless told to", async () => {
  const files = [
    deployment("default", "good", 0),
    deployment("default", "bad", 2, { containers: [container({ cpu: "abc" })] }),
  ];
  const { code, unchecked, warnings } = await report(files);
  expect(unchecked).toContainEqual({
    subject: "stranded",
    message: expect.stringContaining("1 workload of the files"),
  });
  expect(warnings).toContainEqual(expect.stringContaining('not "abc"'));
  expect([code, (await report(files, "--allow-unchecked")).code]).toEqual([1, 0]);
});

describe("on a pool that is pinned and held", () => {
  const pool = nodePool("held", "held", { replicas: 2, ...withCpu("2"), ...withBudgets({ nodes: "0" }) });
  const pinnedTo = (version) => nodeClass("held", {}, { annotations: { [PIN]: version } });

  beforeAll(async () => {
    await fleet.addClass("held");
    const { definition, version } = describeImage((await sandbox.kube.classes.get("held")).status.images[0].id);
    const older = (await sandbox.azure.images(definition)).map((image) => image.version).find((it) => it !== version);
    expect((await sandbox.plugin(["images", "pin", "held", older, "--yes"])).code).toBe(0);
    await sandbox.apply(pool);
    await fleet.settles("held", 2);
  }, 120_000);

  it("diff sees that a file without the pin lifts it under --replace, and warns of that otherwise", async () => {
    const [whole, applied] = await Promise.all([report(nodeClass("held"), "--replace"), report(nodeClass("held"))]);
    expect(whole).toMatchObject({ code: 1, replaced: 2, certain: true });
    const snapshot = join(scratchFolder(), "snapshot.json");
    await sandbox.plugin(["snapshot", snapshot]);
    expect(await report(nodeClass("held"), "--replace", "--snapshot", snapshot)).toEqual(whole);
    expect(applied).toMatchObject({ code: 0, warnings: [expect.stringContaining(`keeps ${PIN}`)] });
  });

  it("diff sees that a pin to no version would stop the class, or says that it could not check", async () => {
    const file = pinnedTo("209901.01.0");
    expect(await report(file)).toMatchObject({
      code: 1,
      replaced: 0,
      halted: [{ nodePool: "held" }],
      warnings: [expect.stringMatching(/would turn not Ready: .* has no version 209901.01.0/)],
    });

    const moved = merged(pool, { spec: { template: { spec: { nodeClassRef: { name: "new" } } } } });
    expect(await report([merged(file, { metadata: { name: "new" } }), moved])).toMatchObject({
      halted: [{ nodePool: "held", reason: expect.stringMatching(/^AKSNodeClass new is not Ready/) }],
    });

    // The simulated Azure refuses this login.
    const env = { AZURE_CLIENT_ID: "00000000-0000-0000-0000-00000000dead" };
    const args = ["diff", "-f", "-", "--max-replaced", "100%", "-o", "markdown"];
    const { code, stdout } = await sandbox.plugin(args, { env, input: JSON.stringify(file) });
    expect([code, stdout]).toEqual([
      1,
      expect.stringMatching(/^### Fails: .*could not be checked.*VM sizes could not be read/s),
    ]);
  });

  it("diff refuses a field that the cluster would, whoever asks", async () => {
    const stray = merged(pool, { spec: { disruption: { expireAfter: "Never" } } });
    for (const result of await Promise.all([true, false].map((readOnly) => diff(sandbox, stray, { readOnly })))) {
      expect(result).toEqual({
        code: 2,
        stdout: "",
        stderr: expect.stringContaining("disruption.expireAfter: unknown field"),
      });
    }
  });

  it("diff previews an upgrade with no files, and passes it within thresholds", async () => {
    const { code, stdout } = await sandbox.plugin(["diff", "--kubernetes-version", "v1.40", "--max-replaced", "2"]);
    expect(stdout).toMatch(/kubernetesVersion .* -> 1.40 +replaces 2 nodes/);
    expect(stdout).toMatch(/Hourly price .*\n {2}\$0\.\d{4} -> \$0\.\d{4} \(the same\)/);
    expect([code, stdout]).toEqual([0, expect.stringMatching(/within the thresholds\.\n$/)]);
  });

  it("the webhook warns of edits, scaling, image policy and deletions, and changes no pool", async () => {
    const dryRun = async (...args) => {
      const { code, stderr } = await sandbox.kubectl([...args, "--dry-run=server"]);
      return [code, stderr.trim()];
    };
    const patch = (kind, body) => dryRun("patch", kind, "held", "--type=merge", "-p", JSON.stringify(body));
    const label = { spec: { template: { metadata: { labels: { a: "b" } } } } };
    const warns = (text) => [0, expect.stringMatching(text)];

    expect(await patch("nodepool", label)).toEqual(
      warns(/^Warning: NodePool held: this edit will replace 2 nodes \(none: budget is 0\)/),
    );
    expect(await patch("nodepool", { spec: { replicas: 3 } })).toEqual([0, ""]);
    expect(await dryRun("scale", "nodepool", "held", "--replicas=0")).toEqual(warns(/will remove 2 nodes at once/));
    expect(await patch("aksnodeclass", { metadata: { annotations: { [PIN]: null } } })).toEqual(
      warns(/may replace 2 nodes/),
    );
    expect(await dryRun("delete", "nodepool", "held")).toEqual(warns(/deleting it will remove 2 nodes at once/));
    expect(await dryRun("delete", "aksnodeclass", "held")).toEqual(warns(/leaves NodePool held \(2 nodes\) unable/));

    const before = await sandbox.kube.pools.get("held");
    const after = await sandbox.kube.pools.patch("held", label, { dryRun: true, fieldManager: "helm", onWarning() {} });
    expect([after.metadata.annotations, after.spec]).toEqual([before.metadata.annotations, merged(before, label).spec]);
  });
});

describe("over seeded random changes", () => {
  const edit = (patch) => (pool) => [merged(pool, { spec: patch })];
  const CHANGES = {
    deleted: () => [],
    renamed: (pool) => [merged(pool, { metadata: { name: `${pool.metadata.name}-new` } })],
    scaled: edit({ replicas: 1 }),
    smaller: edit(withCpu("2")),
    unlabelled: edit({ template: { metadata: { labels: { tenant: "nobody" } } } }),
    tainted: edit({ template: { spec: { taints: [{ key: "gpu", effect: "NoSchedule" }] } } }),
    labelled: edit({ template: { metadata: { labels: { tier: "1" } } } }),
    limited: edit({ limits: { nodes: "9" } }),
  };
  const shape = fc.record({ isStatic: fc.boolean(), cpu: fc.constantFrom("300m", "2500m", "2500m") });
  const cases = [...Object.keys(CHANGES), "smaller", "deleted"].map((change, at) => {
    const [{ isStatic, cpu }] = fc.sample(shape, { seed: 17 + at, numRuns: 1 });
    const tenant = `${change}-${at}`;
    const pool = nodePool(tenant, "default", {
      ...((isStatic || change === "scaled") && { replicas: 2 }),
      template: { ...withCpu("4").template, metadata: { labels: { tenant } } },
      disruption: { consolidateAfter: "Never", budgets: [{ nodes: "100%" }] },
    });
    return { tenant, pool, cpu, next: CHANGES[change](pool) };
  });
  const podsOf = (tenant) => sandbox.kube.pods.in(tenant).list();

  it("diff names the nodes that then drift or go, and the pods that go Pending or hold a roll", async () => {
    const pools = cases.map(({ pool }) => pool);
    const podSpec = (cpu) => ({ containers: [container({ cpu })], terminationGracePeriodSeconds: 0 });
    await fleet.addClass();
    await sandbox.apply([
      ...pools,
      ...cases.flatMap(({ tenant, cpu }) => [namespace(tenant), deployment(tenant, "app", 2, podSpec(cpu))]),
    ]);
    for (const { tenant } of cases) {
      await until(
        async () => (await podsOf(tenant)).map(({ status }) => status.phase),
        ["Running", "Running"],
        120_000,
      );
    }
    await until(async () => (await sandbox.kube.claims.list()).every((claim) => isTrue(claim, "Initialized")), true);
    const before = namesOf(await sandbox.kube.claims.list());

    const files = cases.flatMap(({ next }) => next);
    const predicted = await report(files, "--base", fileWith(pools));
    const stranded = (tenant, outcome) =>
      predicted.stranded.filter((each) => each.pod.startsWith(`${tenant}/`) && each.outcome === outcome).length;
    expect(predicted.code).toBe(1);
    expect(new Set(predicted.stranded.map(({ outcome }) => outcome))).toEqual(new Set(["Pending", "HoldsRoll"]));

    await sandbox.apply(files);
    const deleted = namesOf(pools).filter((name) => !namesOf(files).includes(name));
    await Promise.all(deleted.map((name) => sandbox.kube.pools.delete(name)));

    // An evicted pod comes back under another name, so pods are counted.
    async function observe() {
      const [claims, pods] = await Promise.all([sandbox.kube.claims.list(), sandbox.kube.pods.list()]);
      const drifted = claims.filter((claim) => isTrue(claim, "Drifted"));
      const isSettled = (claim) =>
        isTrue(claim, "Initialized") &&
        !claim.metadata.deletionTimestamp &&
        !isTrue(claim, "DisruptionReason") &&
        isTrue(claim, "Drifted") === isTrue(claim, "DisruptionBlocked");
      const count = (tenant, matches) =>
        pods.filter((pod) => pod.metadata.namespace === tenant && matches(pod.spec)).length;
      return {
        unsettled: namesOf(claims.filter((claim) => !isSettled(claim))),
        nodes: before.filter((name) => !namesOf(claims).includes(name) || namesOf(drifted).includes(name)),
        pods: cases.map(({ tenant }) => ({
          tenant,
          all: count(tenant, () => true),
          pending: count(tenant, ({ nodeName }) => !nodeName),
          holding: count(tenant, ({ nodeName }) => drifted.some(({ status }) => status.nodeName === nodeName)),
        })),
      };
    }
    const want = {
      unsettled: [],
      nodes: predicted.items.flatMap(({ replaces, removes }) => [...replaces, ...removes]).sort(),
      pods: cases.map(({ tenant }) => ({
        tenant,
        all: 2,
        pending: stranded(tenant, "Pending"),
        holding: stranded(tenant, "HoldsRoll"),
      })),
    };
    await until(observe, want, 120_000);
  }, 300_000);
});
