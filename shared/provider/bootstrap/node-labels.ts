import { Label } from "../../api/names.ts";
import { labelsOf, requirementsOf } from "../../api/requirements.ts";
import { osOf } from "../images/choose.ts";
import { aksLabel, offeringLabels } from "../instance-types/labels.ts";
import { hasLocalDns } from "../instance-types/needs.ts";
import type { NewNode } from "./bootstrapper.ts";
import { checked, checkedSubnet, checkedVersion } from "./checks.ts";

type Labelled = Pick<NewNode, "cluster" | "claim" | "nodeClass" | "allocation" | "subnetId">;

/** AKS's network DaemonSets select on these, so a node without them never becomes Ready. */
function networkLabels({ cluster, subnetId }: Labelled, minor: number) {
  const isOverlay = cluster.networkPlugin === "azure" && cluster.networkPluginMode === "overlay";
  return {
    ...(isOverlay && {
      "azure-cni-overlay": "true",
      "podnetwork-type": "overlay",
      "network-subnet": checkedSubnet(subnetId).subnet,
      "nodenetwork-vnetguid": checked("name", "the VNet's GUID", cluster.vnetGuid ?? ""),
      "network-stateless-cni": String(minor >= 34),
    }),
    ...(cluster.networkDataplane === "cilium" && { "ebpf-dataplane": "cilium" }),
  };
}

function aksLabels(node: Labelled): Record<string, string> {
  const { spec, status } = node.nodeClass;
  const { version, minor } = checkedVersion(status?.kubernetesVersion);
  const labels = {
    role: "agent",
    mode: "user",
    "kubelet-identity-client-id": node.cluster.kubeletIdentityClientId ?? "",
    "localdns-state": hasLocalDns(node.nodeClass) ? "enabled" : "disabled",
    "os-sku-requested": spec?.imageFamily ?? "Ubuntu",
    "os-sku-effective": osOf(spec, version, status?.images),
    ...(spec?.artifactStreaming?.enabled && { "artifactstreaming-enabled": "true" }),
    ...networkLabels(node, minor),
  };
  return Object.fromEntries(Object.entries(labels).map(([name, value]) => [aksLabel(name), value]));
}

const KUBERNETES_DOMAIN = /^([^/]*\.)?(kubernetes|k8s)\.io\//;
const KUBELET_DOMAIN = /^([^/]*\.)?(kubelet|node)\.kubernetes\.io\//;
const KUBELET_KEYS =
  /^(kubernetes\.io\/(hostname|os|arch)|beta\.kubernetes\.io\/(os|arch|instance-type)|(topology|failure-domain\.beta)\.kubernetes\.io\/(zone|region))$/;

const kubeletMaySet = (key: string) =>
  !KUBERNETES_DOMAIN.test(key) || KUBELET_DOMAIN.test(key) || KUBELET_KEYS.test(key);

/** The labels that the kubelet registers with. Those that it would refuse reach the Node later, from the claim. */
export function nodeLabels(node: Labelled): Record<string, string> {
  const { claim, allocation } = node;
  // Azure's cloud provider labels the zone, and for a regional VM the value is a fault domain that we cannot know.
  const { [Label.zone]: _zone, ...bought } = offeringLabels(allocation.offering, allocation.ultraSsd);
  const labels = {
    [Label.doNotSyncTaints]: "true",
    ...aksLabels(node),
    ...claim.metadata.labels,
    ...labelsOf(requirementsOf(claim.spec.requirements)),
    ...allocation.instanceType.labels,
    ...bought,
  };
  return Object.fromEntries(
    Object.entries<string>(labels)
      .filter(([key]) => kubeletMaySet(key))
      .map(([key, value]) => [checked("labelKey", "the label", key), checked("labelValue", `${key}'s value`, value)]),
  );
}
