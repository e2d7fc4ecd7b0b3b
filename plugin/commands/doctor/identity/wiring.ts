// AKS gives a pod its identity only if the pod has a label, and its service account an annotation, when it is created.

import { type Deployment, isDeleting, type Pod } from "../../../../shared/api/objects.ts";
import type { KubeClient } from "../../../../shared/kube/client.ts";
import { PROGRAM } from "../../../cli/help.ts";
import { EarlyResult } from "../support/check.ts";
import { restartOf } from "../support/commands.ts";
import type { Controller } from "../support/controller.ts";

const USE_LABEL = "azure.workload.identity/use";
const CLIENT_ANNOTATION = "azure.workload.identity/client-id";
const TENANT_ANNOTATION = "azure.workload.identity/tenant-id";

export const SERVICE_ACCOUNTS = { apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" };

/** The controller's service account, and the identity that it acts as. */
export interface Account {
  namespace: string;
  name: string;
  clientId: string;
  tenantId?: string;
}

export function usesServicePrincipal(controller: Controller): boolean {
  const { federatedTokenFile, clientSecret, clientCertificatePath } = controller.settings;
  if (federatedTokenFile) return false;
  return Boolean(clientSecret ?? clientCertificatePath) || controller.sets(/^AZURE_CLIENT_(SECRET|CERTIFICATE_PATH)$/);
}

/** Ends the check if the controller's pods cannot have been given an identity. */
export async function accountOf(kube: KubeClient, { deployment, namespace, settings }: Controller): Promise<Account> {
  const template = deployment?.spec?.template;
  const name = deployment ? (template?.spec?.serviceAccountName ?? "default") : "aks-karpenter-controller";
  const account = await kube.resource(SERVICE_ACCOUNTS).in(namespace).get(name);
  const annotations = account?.metadata.annotations ?? {};
  const clientId = settings.clientId ?? annotations[CLIENT_ANNOTATION];

  const details = [
    !account && `there is no service account ${namespace}/${name}`,
    account && !clientId && `the service account ${name} lacks the annotation ${CLIENT_ANNOTATION}`,
    template && template.metadata?.labels?.[USE_LABEL] !== "true" && `the pods lack the label ${USE_LABEL}=true`,
  ].filter((detail) => typeof detail === "string");
  if (details.length > 0 || !clientId) {
    throw new EarlyResult({
      status: "failed",
      message: "The controller is not set up for workload identity.",
      details,
      fix: "Install again with your values, and the client ID of the controller's identity:",
      commands: [`${PROGRAM} install -f values.yaml \\`, "  --set workloadIdentity.clientId=CLIENT_ID"],
    });
  }

  const pods = deployment ? await podsOf(kube, deployment) : [];
  const passedOver = pods.filter((pod) => variableOf(pod, "AZURE_CLIENT_ID") !== clientId);
  if (passedOver.length > 0) {
    throw new EarlyResult({
      status: "failed",
      message: "The controller's pods were not given its identity.",
      details: passedOver.map(({ metadata }) => `pod ${metadata.name} does not have AZURE_CLIENT_ID=${clientId}`),
      fix: "AKS adds it to new pods only, and only while the cluster has workload identity on:",
      commands: [restartOf("controller", namespace)],
    });
  }
  const tenantId = settings.tenantId ?? annotations[TENANT_ANNOTATION] ?? variableOf(pods[0], "AZURE_TENANT_ID");
  return { namespace, name, clientId, tenantId };
}

async function podsOf(kube: KubeClient, { metadata, spec }: Deployment): Promise<Pod[]> {
  const labels = Object.entries(spec?.selector.matchLabels ?? {}).map(([key, value]) => `${key}=${value}`);
  return (await kube.pods.in(metadata.namespace).list({ labelSelector: labels.join() })).filter(
    (pod) => !isDeleting(pod),
  );
}

const variableOf = (pod: Pod | undefined, variable: string) =>
  pod?.spec?.containers[0]?.env?.find(({ name }) => name === variable)?.value;
