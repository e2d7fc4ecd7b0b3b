import { request } from "node:http";
import { json } from "node:stream/consumers";
import { ClientSecretCredential } from "@azure/identity";
import fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { AzureControl } from "../../../../sandbox/azure/control-client.ts";
import { CLUSTER_ID } from "../../../../sandbox/azure/subscription.ts";
import { startAzure, useAzure } from "../../../support/azure.ts";
import { AT_ONCE, idOf, launch, nicId, vmId } from "./requests.ts";

const azure = useAzure({ timings: AT_ONCE, network: "node-subnet" });
const getWith = async (token) =>
  azure.rest("GET", CLUSTER_ID, { token: false, headers: token ? { authorization: `Bearer ${token}` } : {} });

describe("signing in", () => {
  it.each([
    [{ sub: "system:serviceaccount:default:other" }, "AADSTS700213"],
    [{ iss: "https://other.example" }, "AADSTS700211"],
    [{ aud: "kubernetes" }, "AADSTS700212"],
    [{ exp: 1 }, "AADSTS700024"],
  ])("fails with the claims %j", async (claims, code) => {
    await expect((await azure.credentialWith(claims)).getToken(azure.scope)).rejects.toThrow(code);
  });

  it("fails with a token that the cluster did not sign", async () => {
    const subjects = ["system:serviceaccount:aks-karpenter:aks-karpenter-controller"];
    const other = await startAzure({
      federation: { issuer: "https://issuer.example", subjects, keys: async () => ({ keys: [] }) },
    });
    onTestFinished(other.close);
    await expect(other.credential.getToken(other.scope)).rejects.toThrow("AADSTS700027");
  });

  it("fails for another cloud's scope", async () => {
    await expect(azure.credential.getToken("api://another-cloud/.default")).rejects.toThrow("AADSTS500011");
  });

  it("takes a service principal's secret", async () => {
    const options = { authorityHost: azure.url, disableInstanceDiscovery: true, tlsOptions: { ca: azure.ca } };
    const { AZURE_TENANT_ID, AZURE_CLIENT_ID } = azure.settings;
    const signIn = (secret) =>
      new ClientSecretCredential(AZURE_TENANT_ID, AZURE_CLIENT_ID, secret, options).getToken(azure.scope);
    await expect(signIn("wrong")).rejects.toThrow("AADSTS7000215");
    expect((await getWith((await signIn(azure.clientSecret)).token)).status).toBe(200);
  });
});

describe("ARM", () => {
  it("refuses a missing, altered or expired token", async () => {
    const { token } = await azure.credential.getToken(azure.scope);
    await azure.control.setTimings({ tokenSeconds: 0 });
    const body = new URLSearchParams({
      grant_type: "client_credentials",
      client_id: azure.settings.AZURE_CLIENT_ID,
      client_secret: azure.clientSecret,
      scope: azure.scope,
    }).toString();
    const headers = { "content-type": "application/x-www-form-urlencoded" };
    const expired = await azure.rest("POST", `/${azure.settings.AZURE_TENANT_ID}/oauth2/v2.0/token`, { body, headers });
    await azure.control.setTimings({ tokenSeconds: 3600 });

    const replies = await Promise.all([undefined, token.replace(".", ".e"), expired.body.access_token].map(getWith));
    expect(replies.map(({ status, body }) => `${status} ${body.error.code}`)).toEqual([
      "401 AuthenticationFailed",
      "401 InvalidAuthenticationToken",
      "401 ExpiredAuthenticationToken",
    ]);
  });

  it.each([
    ["ResourceNotFound", `${CLUSTER_ID}-2`],
    ["ResourceGroupNotFound", CLUSTER_ID.replace("sandbox-rg", "other")],
    ["SubscriptionNotFound", CLUSTER_ID.replace("5ab5", "0000")],
    ["MissingApiVersionParameter", `${CLUSTER_ID}?x=1`],
    ["InvalidResourceType", `${CLUSTER_ID}/unknown`],
  ])("answers %s", async (code, path) => {
    expect((await azure.rest("GET", path)).body.error.code).toBe(code);
  });

  it("describes the managed cluster, which a test can change", async () => {
    await azure.control.patchCluster({ properties: { nodeProvisioningProfile: { mode: "Auto" }, linuxProfile: null } });
    const { properties } = (await azure.rest("GET", CLUSTER_ID)).body;
    expect(properties).toMatchObject({
      nodeResourceGroup: azure.settings.AZURE_NODE_RESOURCE_GROUP,
      nodeProvisioningProfile: { mode: "Auto" },
      networkProfile: { networkPlugin: "azure", networkDataplane: "azure" },
    });
    expect([properties.linuxProfile, properties.networkProfile.networkPluginMode]).toEqual([undefined, undefined]);
  });

  it("answers any name, query or damaged body without an error of its own", async () => {
    await azure.control.setLimits({ throttling: false });
    await launch(azure, { name: "model" });
    const [nic, vm] = (await azure.control.requests({ name: "model" })).map(({ body }) => body);
    const damage = (value, [step, ...rest], junk) => {
      const keys = Object.keys(typeof value === "object" ? (value ?? {}) : {});
      if (step === undefined || keys.length === 0) return junk;
      const key = keys[step % keys.length];
      return Object.assign(structuredClone(value), { [key]: damage(value[key], rest, junk) });
    };
    const cases = fc.record({ text: fc.string(), steps: fc.array(fc.nat(), { minLength: 3 }), junk: fc.jsonValue() });
    const property = fc.asyncProperty(cases, async ({ text, steps, junk }) => {
      const replies = await Promise.all([
        azure.rest("PUT", nicId(azure, "fuzzed"), { body: damage(nic, steps, junk) }),
        azure.rest("PUT", vmId(azure, "fuzzed"), { body: damage(vm, steps, junk) }),
        azure.rest("PUT", vmId(azure, `x${text}`), { body: text }),
        azure.rest("GET", `${idOf(azure, "Compute/virtualMachines")}?api-version=2025-04-01&$skiptoken=${text}`),
        azure.rest("GET", `/api/retail/prices?$filter=${text}`, { token: false }),
      ]);
      expect(replies.filter(({ status }) => status >= 500)).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });
});

it("takes control calls only with the secret", async () => {
  const stranger = new AzureControl({ url: azure.url, ca: azure.ca, secret: "wrong" });
  await expect(stranger.vms()).rejects.toThrow("the control secret is wrong");
});

describe("the bootstrapping service", () => {
  async function ask(changes = {}, token = undefined) {
    const provisionProfile = {
      ...{ name: "", vnetCidrs: [], osType: 2, osSku: 1, mode: 2, architecture: "x64", vmSize: "Standard_D2s_v5" },
      ...{ orchestratorVersion: "1.34.3", maxPods: 30, storageProfile: "ManagedDisks", customKubeletConfig: {} },
      distro: "aks-ubuntu-containerd-24.04-gen2",
      vnetSubnetID: azure.settings.VNET_SUBNET_ID,
      customNodeLabels: { team: "web", tier: "" },
      nodeTaints: ["a=b:NoSchedule"],
      nodeInitializationTaints: ["c:NoExecute"],
      ...changes,
    };
    const body = JSON.stringify({ provisionProfile, provisionHelperValues: { skuCPU: 2, skuMemory: 8 } });
    const authorization = `Bearer ${token ?? (await azure.credential.getToken(azure.scope)).token}`;
    const headers = { authorization, "content-type": "application/json", "content-length": body.length };
    const url = `http://${azure.settings.NODEBOOTSTRAPPING_SERVER_URL}${CLUSTER_ID}/nodeBootstrapping`;
    return json(
      await new Promise((resolve, reject) => request(url, { headers }, resolve).on("error", reject).end(body)),
    );
  }

  it("answers a GET with a body, leaving the token for the caller to fill in", async () => {
    const { customData, cse } = await ask();
    expect(atob(customData)).toMatch(/^#cloud-config\n.*\{\{\.TokenID\}\}\.\{\{\.TokenSecret\}\}/s);
    expect(cse).toContain("export TLS_BOOTSTRAP_TOKEN='{{.TokenID}}.{{.TokenSecret}}'");
    expect(cse).toContain("export KUBELET_NODE_LABELS='team=web,tier='");
    expect(cse).toContain("--max-pods=30 --register-with-taints=a=b:NoSchedule,c:NoExecute'");
    expect(cse).toContain("export NETWORK_PLUGIN='azure'");
  });

  it("refuses a profile that contradicts itself, and a stranger", async () => {
    expect((await ask({ architecture: "Arm64" })).error.target).toBe("architecture");
    expect((await ask({ osSku: 7 })).error.target).toBe("osSku");
    expect((await ask({}, "wrong")).error.code).toBe("InvalidAuthenticationToken");
  });
});
