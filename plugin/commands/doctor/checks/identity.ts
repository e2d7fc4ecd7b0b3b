import { readFile } from "node:fs/promises";
import { ClientAssertionCredential } from "@azure/identity";
import type { JSONWebKeySet } from "jose";
import { Arm } from "../../../../shared/azure/arm.ts";
import { cloudOf } from "../../../../shared/azure/cloud.ts";
import { AzureError } from "../../../../shared/azure/errors.ts";
import type { KubeClient } from "../../../../shared/kube/client.ts";
import { messageOf } from "../../../../shared/util/errors.ts";
import { userAgent } from "../../../../shared/util/version.ts";
import { LONGEST_PAUSE_MS } from "../../../cli/azure.ts";
import { AUDIENCE, tokenProblem } from "../identity/token.ts";
import { type Account, accountOf, SERVICE_ACCOUNTS, usesServicePrincipal } from "../identity/wiring.ts";
import { type Check, type CheckResult, notApplicable, ok, skipped } from "../support/check.ts";
import { configure } from "../support/commands.ts";
import type { Controller } from "../support/controller.ts";
import type { Examination } from "../support/examination.ts";

/** The shortest token lifetime that the API server accepts. */
const TOKEN_SECONDS = 600;

/** Follows the controller's login step by step, with a token of its service account that is never shown or kept. */
const identity: Check = async (examination) => {
  const { kube, now } = examination;
  if (examination.planned) return skipped("It needs the installed controller; run doctor again without --values.");
  const controller = await examination.controller();
  if (usesServicePrincipal(controller)) return notApplicable("The controller logs in as a service principal.");
  const account = await accountOf(kube, controller);

  const cluster = (await controller.managedCluster())?.properties;
  if (cluster && !(cluster.oidcIssuerProfile?.enabled && cluster.securityProfile?.workloadIdentity?.enabled)) {
    return broken(controller, "The cluster has its OIDC issuer or workload identity turned off.");
  }
  const [keys, discovery] = await Promise.all([
    kube.request<JSONWebKeySet>({ path: "/openid/v1/jwks", accept: "*/*" }),
    kube.request<{ issuer: string }>({ path: "/.well-known/openid-configuration" }),
  ]);
  const expected = { keys, issuer: cluster?.oidcIssuerProfile?.issuerURL ?? discovery.issuer, now };

  // Without a Deployment the environment is the controller's, and so is the token that it names.
  const { federatedTokenFile } = controller.settings;
  const ofFile = federatedTokenFile && (await readFile(federatedTokenFile, "utf8")).trim();
  const fileProblem =
    ofFile !== undefined && (await tokenProblem(ofFile, { ...expected, namespace: account.namespace }));
  if (fileProblem) {
    return {
      status: "failed",
      message: "The token in AZURE_FEDERATED_TOKEN_FILE is of no use.",
      details: [fileProblem],
      fix: "Write a new one to that file:",
      commands: [`kubectl -n ${account.namespace} create token ${account.name} \\`, `  --audience ${AUDIENCE}`],
    };
  }

  const token = await requestToken(kube, account);
  const problem = await tokenProblem(token, { ...expected, ...account });
  if (problem) return broken(controller, "The service account's token is of no use.", problem);
  return logIn(examination, controller, account, token);
};

async function requestToken(kube: KubeClient, { namespace, name }: Account): Promise<string> {
  const { status } = await kube.request<{ status: { token: string } }>({
    method: "POST",
    path: kube.resource(SERVICE_ACCOUNTS).in(namespace).path(name, "token"),
    body: { spec: { audiences: [AUDIENCE], expirationSeconds: TOKEN_SECONDS } },
  });
  return status.token;
}

/** Only Microsoft Entra knows what its federated credential trusts, and only Azure which roles the identity has. */
async function logIn({ context }: Examination, controller: Controller, account: Account, token: string) {
  const { adminLogin, settings } = controller;
  const tenantId = account.tenantId ?? adminLogin.tenantId;
  if (!tenantId) return skipped("The token is sound. Set AZURE_TENANT_ID to have it tried on Microsoft Entra.");
  // The token goes only where the admin's own login would, never to an address that the cluster names.
  const cloud = cloudOf(adminLogin);
  const options = { authorityHost: cloud.authority, disableInstanceDiscovery: cloud.isCustom };
  const credential = new ClientAssertionCredential(tenantId, account.clientId, async () => token, options);
  const subject = `system:serviceaccount:${account.namespace}:${account.name}`;
  try {
    const { subscriptionId, location, apiVersions } = settings;
    const pace = { clock: context.clock, longestPauseMs: LONGEST_PAUSE_MS };
    await controller.touchNodeGroup(
      new Arm({ cloud, credential, subscriptionId, location, apiVersions, userAgent: userAgent("plugin"), ...pace }),
    );
    return ok("The controller's service account logs in to Azure.");
  } catch (error) {
    const refusal = /AADSTS\d+:.*?(?= Trace ID:| - Correlation ID:|$)/m.exec(messageOf(error))?.[0];
    if (refusal) return broken(controller, `Microsoft Entra refuses ${subject}.`, refusal);
    if (error instanceof AzureError && error.status === 403) {
      return broken(controller, "The controller logs in, but lacks its roles.", error.message);
    }
    return skipped("The token is sound, but Azure could not be asked about it.");
  }
}

const broken = ({ settings }: Controller, message: string, ...details: string[]): CheckResult => ({
  status: "failed",
  message,
  ...(details.length > 0 && { details }),
  fix: "Run the az commands that this prints. They set up the identity, its federated credential and its roles:",
  commands: [configure(settings.clusterName, settings.clusterResourceGroup)],
});

export default identity;
