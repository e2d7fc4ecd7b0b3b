import { beforeAll, describe, expect, it, vi } from "vitest";
import { nodeClaim, nodeClass } from "../support/objects.ts";
import { plainClassHash } from "../support/plain-hash.ts";
import { useSandbox } from "../support/sandbox.ts";
import { upstreamKarpenter, upstreamLease } from "../support/upstream-karpenter.ts";
import { configureWebhooks, DEFAULT_SPEC, stampOf } from "../support/webhook.ts";

const sandbox = useSandbox({ controller: false });

const SPEC = { ...DEFAULT_SPEC, maxPods: 30, tags: { team: "a" } };
const WITHOUT_US = { "without-us": "true" };
const AS_HELM = { fieldManager: "helm" };
const unlikeOurs = (spec) => String(BigInt(plainClassHash(spec, "v3")) ^ 1n);

beforeAll(async () => {
  const { kube } = sandbox;
  await kube.leases.in("kube-system").create(upstreamLease(Date.now() + 3_600_000));
  await configureWebhooks(kube, "objectSelector", {
    matchExpressions: [{ key: "without-us", operator: "DoesNotExist" }],
  });
  const control = () => kube.classes.create(nodeClass("control", {}, { labels: WITHOUT_US }), { dryRun: true });
  await vi.waitUntil(async () => !(await control()).metadata.annotations, { timeout: 60_000 });
});

/** A class and its claims, managed by an upstream. Claims are called by a letter. */
function fleet(name, labels, release) {
  const { classes, claims } = sandbox.kube;
  const letters = (names) =>
    [...names]
      .map((claim) => claim.at(-1))
      .sort()
      .join("");
  let upstream = upstreamKarpenter(sandbox.kube, name, release);
  return {
    name,
    create: (spec) => classes.create(nodeClass(name, spec, { labels }), AS_HELM),
    patch: (patch) => classes.patch(name, patch),
    async replace(spec, annotations) {
      const { resourceVersion } = (await classes.get(name)).metadata;
      await classes.replace(nodeClass(name, spec, { labels, annotations, resourceVersion }), AS_HELM);
    },
    remove: () => classes.delete(name),
    addClaim: (letter) => claims.create(nodeClaim(`${name}-${letter}`, name, {}, { labels })),
    upgrade(newer) {
      upstream = upstreamKarpenter(sandbox.kube, name, newer);
    },
    annotations: async () => (await classes.get(name)).metadata.annotations,
    settle: async () => letters(await upstream.settle()),
    everDrifted: () => letters(upstream.everDrifted),
  };
}

/** Two fleets that go through the same steps, one of them hidden from our webhook. */
function twins(name, release) {
  const [ours, control] = [fleet(name, {}, release), fleet(`${name}-control`, WITHOUT_US, release)];
  async function step(action, drifted) {
    await Promise.all([action(ours), action(control)]);
    const [withUs, withoutUs] = await Promise.all([ours.settle(), control.settle()]);
    expect({ withUs, withoutUs }).toEqual({ withUs: drifted, withoutUs: drifted });
    expect(await ours.annotations()).toEqual(await control.annotations());
  }
  async function start() {
    await step((each) => each.create(SPEC), "");
    await step((each) => Promise.all([each.addClaim("a"), each.addClaim("b")]), "");
  }
  return { ours, step, start };
}

describe.each([
  ["at v3", "v3", { version: "v3" }, 0],
  ["at v2", "v2", { version: "v2" }, 0],
  ["at an unknown v4", "v4", { version: "v4", hash: unlikeOurs }, 1],
  ["whose v3 hash disagrees with ours", "odd", { version: "v3", hash: unlikeOurs }, 1],
])("beside an upstream %s", (_title, name, release, rehashExit) => {
  it("drifts exactly the claims that would have drifted without us", async () => {
    const { ours, step, start } = twins(name, release);
    await start();
    const exported = await ours.annotations();
    await step((each) => each.patch({ metadata: { labels: { team: "b" } } }), "");
    await step((each) => each.replace(SPEC, undefined), "");
    await step((each) => each.remove().then(() => each.create(SPEC)), "");
    expect(ours.everDrifted()).toBe("");

    const edited = { ...SPEC, maxPods: 50 };
    await step((each) => each.replace(edited, exported), "ab");
    await step((each) => each.addClaim("c"), "ab");
    await step((each) => each.replace(edited, exported), "ab");
    expect(await sandbox.plugin(["rehash", name, "--yes"])).toMatchObject({ code: rehashExit });
    await step(() => {}, "ab");
    expect(ours.everDrifted()).toBe("ab");

    await step((each) => each.patch({ spec: SPEC }), "c");
    await step((each) => each.patch({ spec: { tags: { team: "b" } } }), release.version === "v2" ? "abc" : "c");
  });
});

describe("when upstream is upgraded from v2 to v3", () => {
  it("its migration keeps the drift that there was, and adds none", async () => {
    const { ours, step, start } = twins("upgraded", { version: "v2" });
    await start();
    await step((each) => each.patch({ spec: { maxPods: 50 } }), "ab");
    await step((each) => each.addClaim("c"), "ab");
    await step((each) => each.upgrade({ version: "v3" }), "ab");
    expect(ours.everDrifted()).toBe("ab");
  });

  it("a class that is created anew does not strand its claims at v2", async () => {
    const { step, start } = twins("restored", { version: "v2" });
    await start();
    await step(async (each) => {
      await each.remove();
      await each.create(SPEC);
      each.upgrade({ version: "v3" });
    }, "");
    await step((each) => each.patch({ spec: { maxPods: 60 } }), "ab");
  });
});

it("leaves upstream's annotations byte for byte as we are installed, upgraded and removed", async () => {
  const { classes, claims, webhookConfigurations } = sandbox.kube;
  const theirs = fleet("theirs", WITHOUT_US, { version: "v3" });
  await theirs.create({ ...SPEC, kubelet: { podPidsLimit: 2n ** 63n - 1n } });
  for (const letter of "abc") await theirs.addClaim(letter);
  await theirs.settle();

  const objects = [[classes, "theirs"], ...[..."abc"].map((letter) => [claims, `theirs-${letter}`])];
  const before = await Promise.all(objects.map(async ([resource, name]) => stampOf(await resource.get(name))));
  expect(before.flat().every(Boolean)).toBe(true);
  const touchAll = (step) => {
    const patch = { metadata: { labels: { "without-us": null }, annotations: { step } } };
    return Promise.all(objects.map(async ([resource, name]) => stampOf(await resource.patch(name, patch))));
  };
  expect(await touchAll("installed")).toEqual(before);
  await sandbox.restart("webhook");
  expect(await touchAll("upgraded")).toEqual(before);
  await webhookConfigurations.delete("aks-karpenter");
  expect(await touchAll("removed")).toEqual(before);
});
