import { randomBytes } from "node:crypto";
import { rename } from "node:fs/promises";
import { SECOND, timestamp } from "../../shared/clock.ts";
import { ignoring, isConflict } from "../../shared/kube/errors.ts";
import { webhookConfiguration } from "../../shared/webhook-configuration.ts";
import { type Account, accountName, type Manifest, rbacObjects, roleBinding } from "../install/rbac.ts";
import { CREDENTIAL_LIFETIME_MS, kubeconfigText } from "./credentials.ts";
import { writePrivate } from "./folder.ts";
import { NAMESPACE } from "./plan.ts";
import { LOOPBACK } from "./ports.ts";
import type { Site } from "./site.ts";

const ACCOUNTS: Account[] = ["controller", "webhook", "reader"];
const AZURE_AUDIENCE = "api://AzureADTokenExchange";

const KUBELET_ROLES = {
  "system:node-bootstrapper": "system:bootstrappers",
  "system:certificates.k8s.io:certificatesigningrequests:nodeclient": "system:bootstrappers",
};

/** Gives an empty cluster what AKS and an install of ours would have put in it. */
export async function furnishCluster(site: Site): Promise<void> {
  const { plan, ports, folder, kube, credentials, clock } = site;
  // The API server makes kube-system too, but may not have got round to it.
  const namespaces = [NAMESPACE, "kube-system"].map((name) => core("Namespace", { name }));
  await Promise.all(namespaces.map((namespace) => create(site, namespace).catch(ignoring(isConflict))));

  const objects = [
    ...ACCOUNTS.flatMap((account) => rbacObjects(account, NAMESPACE)),
    ...Object.entries(KUBELET_ROLES).map(([role, name]) =>
      roleBinding({ name: `kubelet-bootstrap:${role}` }, role, { kind: "Group", name }),
    ),
    bootstrapToken(clock.now()),
    core("Service", { name: "kube-dns", namespace: "kube-system" }, KUBE_DNS),
  ];
  if (plan.webhook) objects.push(webhookConfiguration({ url: `https://${LOOPBACK}:${ports.webhook}` }) as Manifest);
  await Promise.all(objects.map((object) => create(site, object)));

  await issueTokens(site);
  for (const account of ACCOUNTS) {
    const login = { tokenFile: folder.credential(`${account}.token`) };
    await writePrivate(kubeconfigOf(site, account), kubeconfigText(kube.server, credentials.authority.cert, login));
  }
}

export const kubeconfigOf = ({ folder }: Site, account: Account): string => folder.credential(`${account}.kubeconfig`);

export const azureTokenOf = ({ folder }: Site, account: Account): string => folder.credential(`${account}.azure-token`);

/** Writes each service account's tokens anew, as a kubelet does for a pod. */
export async function issueTokens(site: Site): Promise<void> {
  await Promise.all(
    ACCOUNTS.flatMap((account) => [
      issueToken(site, account, site.folder.credential(`${account}.token`), []),
      issueToken(site, account, azureTokenOf(site, account), [AZURE_AUDIENCE]),
    ]),
  );
}

async function issueToken({ kube }: Site, account: Account, file: string, audiences: string[]): Promise<void> {
  const { status } = await kube.request<{ status: { token: string } }>({
    method: "POST",
    path: `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/${accountName(account)}/token`,
    body: { spec: { audiences, expirationSeconds: CREDENTIAL_LIFETIME_MS / SECOND } },
  });
  await writePrivate(`${file}.new`, status.token);
  await rename(`${file}.new`, file);
}

const KUBE_DNS = { spec: { clusterIP: "10.0.0.10", ports: [{ name: "dns", port: 53, protocol: "UDP" }] } };

function bootstrapToken(now: number): Manifest {
  const id = randomBytes(3).toString("hex");
  const stringData = {
    "token-id": id,
    "token-secret": randomBytes(8).toString("hex"),
    "usage-bootstrap-authentication": "true",
    expiration: timestamp(now + CREDENTIAL_LIFETIME_MS),
  };
  const metadata = { name: `bootstrap-token-${id}`, namespace: "kube-system" };
  return core("Secret", metadata, { type: "bootstrap.kubernetes.io/token", stringData });
}

const core = (kind: string, metadata: Manifest["metadata"], rest = {}): Manifest => ({
  apiVersion: "v1",
  kind,
  metadata,
  ...rest,
});

function create({ kube }: Site, object: Manifest) {
  const { apiVersion, kind, metadata } = object;
  return kube
    .resource({ apiVersion, kind, plural: `${kind.toLowerCase()}s` })
    .in(metadata.namespace)
    .create(object);
}
