import { describe, expect, it, onTestFinished } from "vitest";
import { KubeClient } from "../../shared/kube/client.ts";
import { loadKubeConfig } from "../../shared/kube/config.ts";
import { CONTROLLER_LEASE, findOtherKarpenter, whoManages } from "../../shared/state/ownership.ts";
import { MINUTE } from "../../shared/util/clock.ts";
import { useSandbox } from "../support/sandbox.ts";
import { upstreamLease } from "../support/upstream-karpenter.ts";

const sandbox = useSandbox({ controller: false, webhook: false });

const NOW = Date.now();
const clientOf = (program) =>
  new KubeClient(loadKubeConfig({ env: sandbox.programEnv(program) }), { userAgent: "test" });

async function plant(resource, namespace, object) {
  const { metadata } = await resource.in(namespace).create(object);
  onTestFinished(() => resource.in(namespace).delete(metadata.name));
}

const plantOurLease = () =>
  plant(sandbox.kube.leases, "aks-karpenter", { ...upstreamLease(NOW), metadata: { name: CONTROLLER_LEASE } });

describe("the signs of another Karpenter, under the controller's own permissions", () => {
  const sign = (now = NOW) => findOtherKarpenter(clientOf("controller"), now);

  it("do not include the CRDs", async () => expect(await sign()).toBeUndefined());

  it("include its Lease in any namespace, while that is being renewed", async () => {
    await plant(sandbox.kube.leases, "default", upstreamLease(NOW));
    expect(await sign(NOW + MINUTE)).toBe("the Lease default/karpenter-leader-election is being renewed");
    expect(await sign(NOW + 3 * MINUTE)).toBeUndefined();
  });

  it("include its Deployment, once that has a ready replica", async () => {
    const labels = { "app.kubernetes.io/name": "karpenter" };
    const template = { metadata: { labels }, spec: { containers: [{ name: "controller", image: "karpenter" }] } };
    const { deployments } = sandbox.kube;
    await plant(deployments, "default", {
      metadata: { name: "k", labels },
      spec: { selector: { matchLabels: labels }, template },
    });
    expect(await sign()).toBeUndefined();
    await deployments.in("default").patchStatus("k", { status: { replicas: 1, readyReplicas: 1 } });
    expect(await sign()).toBe("the Deployment default/k runs Karpenter");
  });

  it("include the Helm release of Node Auto Provisioning, while that is deployed", async () => {
    const release = (status) => ({
      metadata: { name: status, labels: { owner: "helm", name: "aks-managed-karpenter-overlay", status } },
    });
    await plant(sandbox.kube.secrets, "kube-system", release("uninstalled"));
    expect(await sign()).toBeUndefined();
    await plant(sandbox.kube.secrets, "kube-system", release("deployed"));
    expect(await sign()).toContain("Helm release aks-managed-karpenter-overlay");
  });

  it("include recent events of Node Auto Provisioning", async () => {
    const event = (component) => ({
      metadata: { name: component },
      involvedObject: { kind: "NodeClaim", name: "a" },
      source: { component },
    });
    await plant(sandbox.kube.events, "default", event("aks-karpenter"));
    expect(await sign()).toBeUndefined();
    await plant(sandbox.kube.events, "default", event("karpenter-events"));
    expect(await sign()).toContain("karpenter-events");
    expect(await sign(NOW + 30 * MINUTE)).toBeUndefined();
  });
});

describe("whoManages", () => {
  it("assumes another Karpenter unless our controller is renewing its Lease", async () => {
    expect(await whoManages(sandbox.kube, NOW)).toMatchObject({
      mode: "companion",
      reason: expect.stringContaining("assumed"),
    });
    await plantOurLease();
    expect((await whoManages(sandbox.kube, NOW)).mode).toBe("standalone");
    expect((await whoManages(sandbox.kube, NOW + 3 * MINUTE)).mode).toBe("companion");
  });

  it("puts a sign of another before our own Lease", async () => {
    await plantOurLease();
    await plant(sandbox.kube.leases, "kube-system", upstreamLease(NOW));
    expect(await whoManages(sandbox.kube, NOW)).toMatchObject({
      mode: "companion",
      other: expect.stringContaining("Lease"),
    });
  });

  it("needs no more than a reader's role, and without that assumes another", async () => {
    await plantOurLease();
    const as = (user) => new KubeClient(sandbox.kube.config, { userAgent: "test", impersonate: { user } });
    expect((await whoManages(as("system:serviceaccount:aks-karpenter:aks-karpenter-reader"), NOW)).mode).toBe(
      "standalone",
    );
    expect(await whoManages(as("nobody"), NOW)).toMatchObject({
      mode: "companion",
      reason: expect.stringContaining("may not list"),
    });
  });
});
