import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { ComputeManagementClient } from "@azure/arm-compute";
import { WorkloadIdentityCredential } from "@azure/identity";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { afterAll, beforeAll } from "vitest";
import { AzureControl } from "../../sandbox/azure/control-client.ts";
import { startSimulatedAzure } from "../../sandbox/azure/simulator.ts";
import { createAuthority, issueCertificate } from "../../shared/service/certificates.ts";
import { DAY } from "../../shared/util/clock.ts";

const ISSUER = "https://issuer.example";
const SUBJECT = "system:serviceaccount:aks-karpenter:aks-karpenter-controller";

async function createTls() {
  const validity = { now: Date.now(), lifetimeMs: DAY };
  const authority = await createAuthority({ commonName: "test authority", ...validity });
  const server = await issueCertificate(authority, { commonName: "azure", hosts: ["127.0.0.1"], ...validity });
  return { ...server, ca: authority.cert };
}

/** Stands in for an API server as the issuer of service-account tokens. */
async function createIssuer() {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = { keys: [await exportJWK(publicKey)] };
  const usual = { iss: ISSUER, sub: SUBJECT, aud: "api://AzureADTokenExchange", exp: Date.now() / 1000 + 86_400 };
  return {
    federation: { issuer: ISSUER, subjects: [SUBJECT], keys: async () => keys },
    sign: (claims = {}) => new SignJWT({ ...usual, ...claims }).setProtectedHeader({ alg: "ES256" }).sign(privateKey),
  };
}

/** The simulated Azure alone, in this process and without a cluster. Takes any of the simulator's options. */
export async function startAzure(options = {}) {
  const [tls, issuer] = await Promise.all([createTls(), createIssuer()]);
  const booted = new Map();
  const simulator = await startSimulatedAzure({
    tls,
    federation: issuer.federation,
    cluster: { endpoint: "https://127.0.0.1:443", ca: tls.ca, kubernetesVersion: "1.34.3" },
    vmHooks: {
      boot: async (vm) => void booted.set(vm.name, vm),
      powerOff: (name) => booted.delete(name),
      setState: async () => {},
      deleteNode: () => {},
    },
    ...options,
  });
  const { url, settings } = simulator;

  const folder = mkdtempSync(join(tmpdir(), "aks-karpenter-azure-"));
  const file = (name, content) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const env = {
    ...settings,
    AZURE_ENVIRONMENT_FILEPATH: file("environment.json", JSON.stringify(simulator.environment)),
    AZURE_FEDERATED_TOKEN_FILE: file("token", await issuer.sign()),
    NODE_EXTRA_CA_CERTS: file("ca.crt", tls.ca),
  };

  const tlsOptions = { ca: tls.ca };
  const scope = `${url}/.default`;
  const credentialFor = (tokenFilePath) =>
    new WorkloadIdentityCredential({
      tenantId: settings.AZURE_TENANT_ID,
      clientId: settings.AZURE_CLIENT_ID,
      tokenFilePath,
      authorityHost: url,
      disableInstanceDiscovery: true,
      tlsOptions,
    });
  const credential = credentialFor(env.AZURE_FEDERATED_TOKEN_FILE);

  return {
    url,
    ca: tls.ca,
    scope,
    credential,
    clientSecret: simulator.clientSecret,
    subscriptionId: settings.AZURE_SUBSCRIPTION_ID,
    location: settings.LOCATION,
    settings,
    /** For a built program: the settings, and the files that go with them. */
    env,
    control: new AzureControl(simulator.control),
    /** The VMs that are running, by name. */
    booted,
    /** The real SDK, without retries. */
    compute: new ComputeManagementClient(credential, settings.AZURE_SUBSCRIPTION_ID, {
      endpoint: url,
      credentials: { scopes: [scope] },
      retryOptions: { maxRetries: 0 },
      tlsOptions,
    }),
    /** A credential whose service-account token has these claims changed. */
    credentialWith: async (claims) => credentialFor(file(`token-${crypto.randomUUID()}`, await issuer.sign(claims))),

    /** One plain call, with a token unless `token` is false. `target` is a path or one of the simulator's URLs. */
    async rest(method, target, { body = undefined, headers = {}, token = true } = {}) {
      const address = new URL(target, url);
      if (address.origin !== url) throw new Error(`${target} is not the simulator's`);
      if (!address.search) address.search = "api-version=2025-05-01";
      const authorization = token ? { authorization: `Bearer ${(await credential.getToken(scope)).token}` } : {};
      const all = { "content-type": "application/json", ...authorization, ...headers };
      const response = await new Promise((resolve, reject) =>
        request(address, { method, ca: tls.ca, headers: all }, resolve)
          .on("error", reject)
          .end(typeof body === "string" ? body : JSON.stringify(body)),
      );
      const answer = await text(response);
      return { status: response.statusCode, headers: response.headers, body: answer ? JSON.parse(answer) : undefined };
    },

    async close() {
      await simulator.close();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** One simulated Azure for the tests of a file or `describe`. Its fields are there once the tests run. */
export function useAzure(options = {}) {
  const azure = {};
  beforeAll(async () => void Object.assign(azure, await startAzure(options)));
  afterAll(() => azure.close?.());
  return azure;
}
