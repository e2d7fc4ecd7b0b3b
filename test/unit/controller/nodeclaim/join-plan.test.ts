import { describe, expect, it } from "vitest";
import { judgeInitialization, planRegistration, planSoftening } from "../../../../controller/nodeclaim/join-plan.ts";
import { claimAt } from "../../../support/claims.ts";

const taint = (key, effect = "NoSchedule") => ({ key, effect });
const unregistered = taint("karpenter.sh/unregistered", "NoExecute");
const claim = claimAt("a", "Launched", {
  labels: { team: "web" },
  annotations: { note: "kept", "aks-karpenter.io/nodeclass-spec": "{}" },
  spec: {
    taints: [taint("dedicated")],
    startupTaints: [taint("warming")],
    resources: { requests: { "nvidia.com/gpu": "1", fpga: "0" } },
  },
});

describe("planSoftening", () => {
  const softened = taint("karpenter.sh/unregistered");
  const evicting = taint("dedicated", "NoExecute");

  it.each([
    ["keeps the Node closed, and its other taints as they are", [unregistered, evicting], [evicting, softened]],
    ["never gives it the same taint twice", [softened, unregistered], [softened]],
    ["does nothing the second time", [evicting, softened], undefined],
    ["does not close a Node that is open", undefined, undefined],
  ])("%s", (_, taints, want) => {
    expect(planSoftening({ metadata: {}, spec: { taints } })?.spec.taints).toEqual(want);
  });

  it("leaves a taint that registration lifts", () => {
    const node = { metadata: {}, spec: { taints: [softened] } };
    expect(planRegistration(claim, node).spec.taints).toEqual([taint("dedicated"), taint("warming")]);
  });
});

describe("planRegistration", () => {
  const node = (labels, taints) => ({ metadata: { name: "aks-a", labels, finalizers: ["other"] }, spec: { taints } });

  it("hands the Node to its claim in one patch", () => {
    expect(planRegistration(claim, node({}, [unregistered, { ...taint("dedicated"), value: "own" }]))).toEqual({
      metadata: {
        finalizers: ["other", "karpenter.sh/termination"],
        ownerReferences: [
          { apiVersion: "karpenter.sh/v1", kind: "NodeClaim", name: "a", uid: "uid-a", blockOwnerDeletion: true },
        ],
        labels: { team: "web", "karpenter.sh/registered": "true" },
        annotations: { note: "kept" },
      },
      spec: { taints: [{ ...taint("dedicated"), value: "own" }, taint("warming")] },
    });
  });

  it("does not bring back a startup taint that the Node has shed", () => {
    const patch = planRegistration(claim, node({ "karpenter.sh/do-not-sync-taints": "true" }, [unregistered]));
    expect(patch.spec.taints).toEqual([]);
  });

  it("does nothing the second time", () => {
    expect(planRegistration(claim, planRegistration(claim, node({}, [])))).toBeUndefined();
  });
});

describe("judgeInitialization", () => {
  it.each([
    ["False", [taint("warming")], "0", "NodeNotReady"],
    ["True", [taint("warming"), unregistered], "0", "StartupTaintsExist"],
    ["True", [taint("node.cloudprovider.kubernetes.io/uninitialized")], "0", "KnownEphemeralTaintsExist"],
    ["True", [taint("readiness.k8s.io/cni")], "0", "KnownEphemeralTaintsExist"],
    ["True", [taint("dedicated")], "0", "ResourceNotRegistered"],
    ["True", [taint("dedicated")], "1", "True"],
  ])("with Ready=%s, taints %j and %s GPUs is %s", (ready, taints, gpus, want) => {
    const status = { conditions: [{ type: "Ready", status: ready }], allocatable: { "nvidia.com/gpu": gpus } };
    const verdict = judgeInitialization(claim, { metadata: {}, spec: { taints }, status });
    expect(verdict.reason ?? verdict.status).toBe(want);
  });
});
