import type { KubeObject } from "./objects.ts";

/** The owner reference by which Kubernetes deletes a pool's claims, and a claim's Node, along with their owner. */
export const ownedBy = ({ metadata }: KubeObject, kind: "NodePool" | "NodeClaim") => ({
  apiVersion: "karpenter.sh/v1",
  kind,
  name: metadata.name,
  uid: metadata.uid ?? "",
  blockOwnerDeletion: true,
});
