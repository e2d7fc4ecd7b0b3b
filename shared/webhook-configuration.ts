import type { MutatingWebhookConfiguration } from "./kube/objects.ts";

/** The name of the MutatingWebhookConfiguration. */
export const WEBHOOK_CONFIGURATION = "aks-karpenter";
/** The name of the webhook's Service, and of the ConfigMap in which it publishes the certificate that it serves. */
export const WEBHOOK_NAME = "aks-karpenter-webhook";
export const REVIEW_PATH = "/stamp";

/** Where the API server finds the webhook: at an origin such as `https://127.0.0.1:8443`, or behind a Service. */
export type WebhookAddress = { url: string } | { service: { namespace: string; name?: string; port?: number } };

// Most updates of a claim are Karpenter's own, to finalizers and labels. They need never wait for us.
const CREATED_OR_REANNOTATED = [
  "request.operation == 'CREATE' ||",
  "(has(object.metadata.annotations) ? object.metadata.annotations : {}) !=",
  "(has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})",
].join(" ");

/**
 * It has no `caBundle`, which the webhook fills in, and no `namespaceSelector`, which AKS does.
 * Applying it again therefore takes neither away.
 */
export function webhookConfiguration(address: WebhookAddress): MutatingWebhookConfiguration {
  const webhook = (resource: string, group: string, apiVersions: string[]) => ({
    name: `${resource}.aks-karpenter.io`,
    clientConfig: clientConfigFor(address),
    rules: [
      { apiGroups: [group], apiVersions, resources: [resource], operations: ["CREATE", "UPDATE"], scope: "Cluster" },
    ],
    admissionReviewVersions: ["v1"],
    failurePolicy: "Ignore",
    matchPolicy: "Equivalent",
    // A later webhook may edit the spec, and the hash must be that of the spec as stored.
    reinvocationPolicy: "IfNeeded",
    sideEffects: "None",
    timeoutSeconds: 3,
  });
  const classes = webhook("aksnodeclasses", "karpenter.azure.com", ["v1beta1", "v1alpha2"]);
  const claims = {
    ...webhook("nodeclaims", "karpenter.sh", ["v1"]),
    matchConditions: [{ name: "created-or-reannotated", expression: CREATED_OR_REANNOTATED }],
  };
  return {
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: "MutatingWebhookConfiguration",
    metadata: { name: WEBHOOK_CONFIGURATION },
    webhooks: [classes, claims],
  };
}

const clientConfigFor = (address: WebhookAddress) =>
  "url" in address
    ? { url: new URL(REVIEW_PATH, address.url).href }
    : { service: { name: WEBHOOK_NAME, port: 443, ...address.service, path: REVIEW_PATH } };
