import { beforeAll, describe, expect, it } from "vitest";
import { hashClassSpec, hashPoolTemplate } from "../../shared/hash/hash.ts";
import { POOL_STAMP_KEYS } from "../../shared/hash/stamp.ts";
import { fleetOf, namesOf } from "../support/fleet.ts";
import { nodeClass, nodePool } from "../support/objects.ts";
import { refuseWritesTo } from "../support/refuse-writes.ts";
import { useSandbox } from "../support/sandbox.ts";
import { stamped, stampOn, TAGGED_SPEC, V2, V3 } from "../support/stamps.ts";

describe("the hash reconcilers, with no webhook", () => {
  const sandbox = useSandbox({ webhook: false, timings: { vmCreateMs: 0, extensionMs: 0, pollSeconds: 0 } });
  const fleet = fleetOf(sandbox);
  const stampOf = async (kind, name, keys) => stampOn(await sandbox.kube[kind].get(name), keys);
  const restamp = (kind, name, stamp, keys) => sandbox.kube[kind].patch(name, { metadata: stamped(stamp, keys) });
  let poolClaims;

  beforeAll(async () => {
    await Promise.all([fleet.addClass("default", TAGGED_SPEC), fleet.addClass("pooled")]);
    const disruption = { consolidateAfter: "Never", budgets: [{ nodes: "0" }] };
    await sandbox.kube.pools.create(nodePool("pool", "pooled", { replicas: 2, disruption }));
    await Promise.all(["a", "b", "c"].map((name) => fleet.addNode(name)));
    poolClaims = namesOf(await fleet.settles("pool", 2));
  });

  it("migrate what an older Karpenter left, the class last, retrying a claim that cannot be written", async () => {
    const poolStamp = await stampOf("pools", "pool", POOL_STAMP_KEYS);
    await sandbox.stop("controller");
    await Promise.all([
      restamp("classes", "default", V2),
      ...["a", "c"].map((name) => restamp("claims", name, V2)),
      restamp("claims", "b", { ...V2, hash: "111" }),
      restamp("pools", "pool", { version: "test", hash: "1" }, POOL_STAMP_KEYS),
      ...poolClaims.map((name) => restamp("claims", name, { version: "test", hash: "2" }, POOL_STAMP_KEYS)),
    ]);
    const allowWrites = await refuseWritesTo(sandbox, "c");
    await sandbox.restart("controller");

    await expect
      .poll(() => fleet.eventsOf("default"))
      .toContainEqual(expect.stringMatching(/^RehashFailed: .* c: .*frozen/));
    const stamps = () =>
      Promise.all([...["a", "b", "c"].map((name) => stampOf("claims", name)), stampOf("classes", "default")]);
    expect(await stamps()).toEqual([V3, { ...V3, hash: "111" }, V2, V2]);
    await allowWrites();
    await expect.poll(stamps).toEqual([V3, { ...V3, hash: "111" }, V3, V3]);

    await expect.poll(() => stampOf("pools", "pool", POOL_STAMP_KEYS)).toEqual(poolStamp);
    expect(await Promise.all(poolClaims.map((name) => stampOf("claims", name, POOL_STAMP_KEYS)))).toEqual([
      poolStamp,
      poolStamp,
    ]);
    expect(await sandbox.metrics("controller")).toContain(
      'rehash_writes_total{kind="NodeClaim",hash="AKSNodeClass",action="keep-hash"} 1',
    );
  });

  it("repair a stamp that was dropped from a claim", async () => {
    await restamp("claims", "a", { hash: null, version: null });
    await expect.poll(() => stampOf("claims", "a")).toEqual(V3);
  });

  it("follow an edit of a class, and leave its claims with the hash that they were built from", async () => {
    const { spec } = await sandbox.kube.classes.patch("default", { spec: { maxPods: 50 } });
    await expect.poll(() => stampOf("classes", "default")).toEqual({ ...V3, ...hashClassSpec(spec, "v3") });
    expect(await stampOf("claims", "a")).toEqual(V3);
  });

  it("follow an edit of a pool, which drifts its claims", async () => {
    const { spec } = await sandbox.kube.pools.patch("pool", {
      spec: { template: { metadata: { labels: { team: "a" } } } },
    });
    await expect
      .poll(() => stampOf("pools", "pool", POOL_STAMP_KEYS))
      .toEqual({ ...V3, ...hashPoolTemplate(spec.template) });
    await expect
      .poll(() => fleet.condition("claims", poolClaims[0], "Drifted"))
      .toMatchObject({ reason: "NodePoolDrifted" });
  });

  it.each([
    ["newer", {}, { version: "v4", hash: "1" }, "v4"],
    ["undecodable", { kubelet: { cpuCFSQuotaPeriod: "soon" } }, V3, "spec.kubelet.cpuCFSQuotaPeriod"],
  ])("leave the %s class as it is, and say why", async (name, spec, stamp, reason) => {
    await sandbox.kube.classes.create(nodeClass(name, spec, stamped(stamp)));
    await expect.poll(() => fleet.eventsOf(name)).toContainEqual(expect.stringMatching(`^NotHashed: .*${reason}`));
    expect(await stampOf("classes", name)).toEqual(stamp);
  });
});
