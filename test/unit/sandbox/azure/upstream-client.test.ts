import { beforeAll, describe, expect, it } from "vitest";
import { useAzure } from "../../../support/azure.ts";
import { groupOf } from "./requests.ts";

const azure = useAzure();

it.each([
  [" openid offline_access profile", 200],
  [" https://other.example/.default", 400],
])("answers a token request whose scope ends in%s with %i", async (more, status) => {
  const { AZURE_TENANT_ID: tenant, AZURE_CLIENT_ID: client_id } = azure.settings;
  const form = { grant_type: "client_credentials", client_id, client_secret: azure.clientSecret };
  const body = new URLSearchParams({ ...form, scope: azure.scope + more }).toString();
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  expect(await azure.rest("POST", `/${tenant}/oauth2/v2.0/token`, { body, headers })).toMatchObject({ status });
});

describe("Resource Graph", () => {
  const ask = (query, options = {}) =>
    azure.rest("POST", "/providers/Microsoft.ResourceGraph/resources?api-version=2022-10-01", {
      body: { subscriptions: [azure.subscriptionId], query, options: { resultFormat: "objectArray", ...options } },
    });
  const upstreamsQuery = (type, group = groupOf(azure).toLowerCase()) =>
    `Resources | where type == "${type}" | where resourceGroup == "${group}"` +
    ' | where tags has_cs "karpenter.sh_nodepool" | where not(tags has_cs "karpenter.azure.com_aksmachine_nodeclaim")';

  beforeAll(async () => {
    const tags = { "karpenter.sh_nodepool": "web" };
    const machineTags = { ...tags, "karpenter.azure.com_aksmachine_nodeclaim": "c" };
    for (const name of ["a", "b"]) await azure.control.plant({ kind: "vm", name, tags });
    await azure.control.plant({ kind: "vm", name: "machine", tags: machineTags });
    await azure.control.plant({ kind: "vm", name: "untagged" });
  });

  it.each(["microsoft.compute/virtualmachines", "microsoft.network/networkinterfaces"])(
    "answers upstream's query for %s, a page at a time",
    async (type) => {
      const { body: first } = await ask(upstreamsQuery(type), { $top: 1 });
      const { body: second } = await ask(upstreamsQuery(type), { $top: 1, $skipToken: first.$skipToken });
      const properties = { provisioningState: "Succeeded" };
      expect(first).toMatchObject({ totalRecords: 2, count: 1, data: [{ name: "a", type, properties }] });
      expect([second.data[0].name, second.$skipToken]).toEqual(["b", undefined]);
    },
  );

  it("knows a resource group only in lower case", async () => {
    expect((await ask(upstreamsQuery("microsoft.compute/virtualmachines", groupOf(azure)))).body.data).toEqual([]);
  });

  it.each(["Resources | summarize count()", "ResourceContainers"])("refuses %s rather than guess", async (query) => {
    expect(await ask(query)).toMatchObject({ status: 400, body: { error: { details: [{ code: "InvalidQuery" }] } } });
  });
});
