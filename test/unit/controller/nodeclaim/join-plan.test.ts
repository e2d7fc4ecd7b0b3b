import { describe, expect, it } from "vitest";
import { judgeInitialization, planRegistration } from "../../../../controller/nodeclaim/join-plan.ts";
import { claimAt } from "../../../support/claims.ts";

const taint = (key, effect = "NoSchedule") => ({ key, effect });
const unregistered = taint("karpenter.sh/unregistered", "NoExecute");
const notReady = taint("node.kubernetes.io/not-ready");
const claim = claimAt("a", "Launched", {
  labels: { team: "web" },
  annotations: { note: "kept", "aks-karpenter.io/nodeclass-spec": "{}" },
  spec: {
    taints: [taint("dedicated")],
    startupTaints: [taint("warming")],
    resources: { requests: { "nvidia.com/gpu": "1", fpga: "0" } },
  },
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
      spec: { taints: [{ ...taint("dedicated"), value: "own" }, taint("warming"), notReady] },
    });
  });

  it.each([
    ["leaves it to kube-controller-manager to open the Node", [unregistered], [notReady]],
    ["never gives it the same taint twice", [notReady, unregistered], [notReady]],
    ["lifts the boot taint as release 0.1.0 left it", [taint("karpenter.sh/unregistered")], [notReady]],
    ["does not close a Node that is open, nor bring back a startup taint that it has shed", undefined, []],
  ])("%s", (_, taints, want) => {
    expect(planRegistration(claim, node({ "karpenter.sh/do-not-sync-taints": "true" }, taints)).spec.taints).toEqual(
      want,
    );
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
