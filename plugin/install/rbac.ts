import { parse } from "yaml";
import controller from "../../manifests/chart/rbac/controller.yaml";
import reader from "../../manifests/chart/rbac/reader.yaml";
import webhook from "../../manifests/chart/rbac/webhook.yaml";
import type { KubeObject } from "../../shared/kube/objects.ts";

const RBAC_GROUP = "rbac.authorization.k8s.io";
const RULES = { controller, webhook, reader };

export type Account = keyof typeof RULES;

/** An object that says what it is, so that it can be applied. */
export type Manifest = KubeObject & { apiVersion: string; kind: string; [field: string]: unknown };

interface Subject {
  kind: "ServiceAccount" | "Group";
  name: string;
  namespace?: string;
}

export const accountName = (account: Account): string => `aks-karpenter-${account}`;

/** The service account in `namespace`, with the roles and bindings that grant it the chart's rules. */
export function rbacObjects(account: Account, namespace: string): Manifest[] {
  const name = accountName(account);
  const rules: Partial<Record<"cluster" | "namespace" | "kubeSystem", object[]>> = parse(RULES[account]);
  const subject: Subject = { kind: "ServiceAccount", name, namespace };
  const grant = (metadata: KubeObject["metadata"], granted: object[] = []): Manifest[] => {
    if (granted.length === 0) return [];
    const role = { apiVersion: `${RBAC_GROUP}/v1`, kind: roleKind(metadata), metadata, rules: granted };
    return [role, roleBinding(metadata, metadata.name, subject)];
  };
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name, namespace } },
    ...grant({ name }, rules.cluster),
    ...grant({ name, namespace }, rules.namespace),
    // Named apart, as our own namespace may be kube-system too.
    ...grant({ name: `${name}-kube-system`, namespace: "kube-system" }, rules.kubeSystem),
  ];
}

/** Binds the role of the same scope as `metadata`: a Role in its namespace, or else a ClusterRole. */
export const roleBinding = (metadata: KubeObject["metadata"], role: string, subject: Subject): Manifest => ({
  apiVersion: `${RBAC_GROUP}/v1`,
  kind: `${roleKind(metadata)}Binding`,
  metadata,
  roleRef: { apiGroup: RBAC_GROUP, kind: roleKind(metadata), name: role },
  subjects: [subject],
});

const roleKind = ({ namespace }: KubeObject["metadata"]) => (namespace ? "Role" : "ClusterRole");
