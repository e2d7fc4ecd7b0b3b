import type { TokenCredential } from "@azure/core-auth";
import {
  createDefaultHttpClient,
  createHttpHeaders,
  createPipelineRequest,
  type TlsSettings,
} from "@azure/core-rest-pipeline";
import * as z from "zod/mini";
import { resourceGroupId } from "../../azure/ids.ts";
import { SECOND } from "../../util/clock.ts";
import type { BootstrapData, Bootstrapper } from "./bootstrapper.ts";
import { checkedToken } from "./checks.ts";
import { encodeCustomData } from "./custom-data.ts";
import { provisionRequest } from "./provision-profile.ts";

interface BootstrappingService {
  /** Only its scheme, host and port are used. */
  serverUrl: string;
  subscriptionId: string;
  /** The cluster's own, not that of its nodes. */
  clusterResourceGroup: string;
  clusterName: string;
  credential: TokenCredential;
  /** That of Azure Resource Manager. */
  scope: string;
  tlsSettings?: TlsSettings;
}

const TIMEOUT_MS = 30 * SECOND;
const TOKEN_PLACEHOLDER = "{{.TokenID}}.{{.TokenSecret}}";
const LONGEST_REASON = 300;

const reply = z.object({ customData: z.base64().check(z.minLength(1)), cse: z.string().check(z.minLength(1)) });

function readReply(body: string) {
  try {
    return reply.parse(JSON.parse(body));
  } catch {
    // A parser's message would quote the custom data.
    throw new Error("the bootstrapping service's answer lacks customData in base64, or cse");
  }
}

function withToken({ customData, cse }: z.infer<typeof reply>, token: string): BootstrapData {
  // Latin-1 keeps every byte as it is, whatever the content.
  const content = Buffer.from(customData, "base64").toString("latin1").replaceAll(TOKEN_PLACEHOLDER, token);
  return {
    customData: encodeCustomData(Buffer.from(content, "latin1")),
    extensionCommand: cse.replaceAll(TOKEN_PLACEHOLDER, token),
  };
}

/** The mode `bootstrappingclient`: AKS's service writes the data, and never sees the bootstrap token. */
export function serviceBootstrapper(service: BootstrappingService): Bootstrapper {
  const { serverUrl, credential, scope, tlsSettings } = service;
  const group = resourceGroupId(service.subscriptionId, service.clusterResourceGroup);
  const path = `${group}/providers/Microsoft.ContainerService/managedclusters/${service.clusterName}/nodeBootstrapping`;
  const client = createDefaultHttpClient();

  async function ask(body: string, abortSignal: AbortSignal | undefined) {
    const access = await credential.getToken(scope, { abortSignal });
    if (!access) throw new Error("no Azure token for the bootstrapping service");
    const request = createPipelineRequest({
      // The service does take a GET with a body, and inside AKS it is plain HTTP.
      method: "GET",
      allowInsecureConnection: true,
      url: new URL(path, serverUrl).href,
      headers: createHttpHeaders({
        Authorization: `Bearer ${access.token}`,
        Accept: "application/json",
        "Content-Type": "application/json",
      }),
      body,
      timeout: TIMEOUT_MS,
      abortSignal,
    });
    return client.sendRequest(Object.assign(request, { tlsSettings })).catch((cause) => {
      throw new Error("cannot reach the bootstrapping service", { cause });
    });
  }

  return {
    async bootstrap(node, signal) {
      const token = checkedToken(node.token);
      const { status, bodyAsText } = await ask(JSON.stringify(provisionRequest(node)), signal);
      if (status === 200) return withToken(readReply(bodyAsText ?? ""), token);
      // Only an error's body is shown: any other may hold custom data.
      const reason = status >= 400 ? `: ${(bodyAsText ?? "").slice(0, LONGEST_REASON).replace(/\s+/g, " ")}` : "";
      throw new Error(`the bootstrapping service answered with status ${status}${reason}`);
    },
  };
}
