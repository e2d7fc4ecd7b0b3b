import { describe, expect, it } from "vitest";
import { whoWillUndo } from "../../../../plugin/commands/freeze/gitops.ts";
import { merged } from "../../../../shared/api/merge.ts";
import { isFrozen, planFreeze, planUnfreeze, wasThawedByOthers } from "../../../../shared/disruption/budgets/freeze.ts";
import { planAccept, planRollMark, restamped } from "../../../../shared/disruption/restamp.ts";
import { recordedSpec } from "../../../../shared/hash/record.ts";
import { annotated, claimsOf, clusterOf, deleting, storedClass, storedPool } from "../../../support/drift/fleet.ts";
import { withBudgets } from "../../../support/drift/stage.ts";

const CLASS_HASH = "karpenter.azure.com/aksnodeclass-hash";
const POOL_HASH = "karpenter.sh/nodepool-hash";
const HOLD = { nodes: "0", reasons: ["Drifted"] };
const after = (plan, pool) => merged(pool, plan(pool).patch ?? {});

describe("freezing", () => {
  it.each([[[]], [[{ nodes: "10%" }]], [[HOLD, { nodes: "1" }]]])(
    "is repeatable and is undone exactly, over %j",
    (budgets) => {
      const pool = storedPool(withBudgets(...budgets));
      const frozen = after(planFreeze, pool);
      expect([isFrozen(pool), isFrozen(frozen), frozen.spec.disruption.budgets]).toEqual([
        false,
        true,
        [...budgets, HOLD],
      ]);
      expect([planFreeze(frozen).patch, planUnfreeze(pool).patch]).toEqual([undefined, undefined]);
      expect(after(planUnfreeze, frozen)).toEqual(pool);
    },
  );

  it("keeps a budget that was edited meanwhile", () => {
    const edited = merged(after(planFreeze, storedPool(withBudgets({ nodes: "1" }))), {
      spec: withBudgets(HOLD, { nodes: "3" }),
    });
    expect(after(planUnfreeze, edited).spec.disruption.budgets).toEqual([{ nodes: "3" }]);
  });

  it("notices that GitOps put the budgets back, and then leaves the pool's own hold alone", () => {
    const pool = storedPool(withBudgets(HOLD));
    const reverted = merged(after(planFreeze, pool), { spec: pool.spec });
    expect([isFrozen(reverted), wasThawedByOthers(reverted), isFrozen(after(planFreeze, reverted))]).toEqual([
      false,
      true,
      true,
    ]);
    expect(after(planUnfreeze, reverted)).toEqual(pool);
  });

  it("needs room for one more budget", () =>
    expect(() => planFreeze(storedPool(withBudgets(...Array(50).fill({ nodes: "1" }))))).toThrow(/50 budgets/));

  const applied = (spec) => ({
    annotations: { "kubectl.kubernetes.io/last-applied-configuration": JSON.stringify({ spec }) },
  });
  it.each([
    [{ annotations: { "argocd.argoproj.io/tracking-id": "x" } }, "Argo"],
    [{ managedFields: [{ manager: "argocd-controller" }] }, "Argo"],
    [{ labels: { "helm.toolkit.fluxcd.io/name": "x" }, annotations: { "meta.helm.sh/release-name": "x" } }, "Flux"],
    [{ annotations: { "meta.helm.sh/release-name": "x" } }, "Helm"],
    [{ managedFields: [{ manager: "Terraform" }] }, "Terraform"],
    [applied(withBudgets({ nodes: "1" })), "its"],
    [
      { managedFields: [{ operation: "Apply", fieldsV1: { "f:spec": { "f:disruption": { "f:budgets": {} } } } }] },
      "its",
    ],
    [applied({}), undefined],
    [{ annotations: { "kubectl.kubernetes.io/last-applied-configuration": "{" } }, undefined],
  ])("foresees who undoes it on %j", (metadata, want) => expect(whoWillUndo({ metadata })?.split(" ")[0]).toBe(want));
});

describe("rolling", () => {
  const [claim] = claimsOf(1);
  const plan = (claim, cluster = {}) => planRollMark(clusterOf({ claims: [claim], ...cluster }), claim);
  const older = (object, ...keys) => annotated(object, Object.fromEntries(keys.map((key) => [`${key}-version`, "v2"])));

  it.each([
    [
      "marks the pool's hash",
      claim,
      { annotations: { [POOL_HASH]: `rolled-${claim.metadata.annotations[POOL_HASH]}` } },
    ],
    [
      "marks the class's where the pool's is not compared",
      older(claim, POOL_HASH),
      { annotations: { [CLASS_HASH]: "rolled-11637731675550486674" } },
    ],
    ["refuses where neither is", older(claim, POOL_HASH, CLASS_HASH), { action: "refused" }],
    ["marks only once", restamped(plan(claim)), { action: "unchanged" }],
    ["leaves a terminating claim", deleting(claim), { action: "unchanged" }],
    ["leaves one that is not launched", { ...claim, status: {} }, { action: "unchanged" }],
  ])("%s", (_, claim, want) => expect(plan(claim)).toMatchObject(want));

  it.each([claim, older(claim, POOL_HASH)])("is taken back by accept (%#)", (claim) => {
    const marked = restamped(plan(claim));
    expect(restamped(planAccept(clusterOf({}), marked, false)).metadata.annotations).toMatchObject(
      claim.metadata.annotations,
    );
  });
});

describe("accepting", () => {
  const [claim] = claimsOf(1, storedPool(), storedClass(), { record: true });
  const accepted = (nodeClass) => restamped(planAccept(clusterOf({ nodeClass }), claim, false));

  it("records the spec that later edits are told from", () =>
    expect(recordedSpec(accepted(storedClass({ maxPods: 30 })))).toEqual({
      imageFamily: "Ubuntu",
      osDiskSizeGB: 128,
      maxPods: 30,
    }));

  it("takes the stored hash of a class that we cannot hash, and vouches for no spec", () => {
    const newer = accepted(annotated({ ...storedClass(), spec: { futureField: 1 } }, { [CLASS_HASH]: "42" }));
    expect([newer.metadata.annotations[CLASS_HASH], recordedSpec(newer)]).toEqual(["42", undefined]);
  });

  it("never changes a hash version", () =>
    expect(accepted(annotated(storedClass({ maxPods: 30 }), { [`${CLASS_HASH}-version`]: "v4" }))).toBe(claim));
});
