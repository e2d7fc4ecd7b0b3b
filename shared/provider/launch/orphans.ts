import { isTrue } from "../../api/conditions.ts";
import { Label } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import { isDeleting, type Node } from "../../api/objects.ts";
import { isUnregisteredTaint } from "../../api/taints.ts";
import { type Machine, machineName, type Nic } from "./machine.ts";

export interface Inventory {
  vms: readonly Machine[];
  nics: readonly Nic[];
  /** Of every provider. */
  claims: readonly NodeClaim[];
  nodes: readonly Node[];
}

export interface Orphans {
  vms: Machine[];
  nics: Nic[];
  /** Launched claims that have neither a VM nor a Ready Node. */
  claims: NodeClaim[];
}

/** What has lost its counterpart. IDs are compared without regard to case, which Azure varies. */
export function findOrphans({ vms, nics, claims, nodes }: Inventory): Orphans {
  const keys = (values: (string | undefined)[]) => new Set(values.flatMap((value) => value?.toLowerCase() ?? []));
  const claimed = keys(claims.flatMap((claim) => [machineName(claim.metadata.name), claim.status?.providerID]));
  const keysOfNodes = (some: Node[]) => keys(some.flatMap((node) => [node.metadata.name, node.spec?.providerID]));
  const readyNodes = nodes.filter((node) => isTrue(node, "Ready"));
  const ready = keysOfNodes(readyNodes);
  const working = keysOfNodes(readyNodes.filter((node) => !isUnregistered(node)));
  const isInUse = (key: string) => claimed.has(key.toLowerCase()) || working.has(key.toLowerCase());
  const vmNames = keys(vms.map((vm) => vm.name));
  const alive = keys(vms.filter((vm) => vm.state !== "Deleting").map((vm) => vm.providerID));

  return {
    vms: vms.filter((vm) => vm.isOurs && vm.state !== "Deleting" && !isInUse(vm.name) && !isInUse(vm.providerID)),
    nics: nics.filter((nic) => nic.isOurs && !nic.isAttached && !vmNames.has(nic.name) && !isInUse(nic.name)),
    claims: claims.filter((claim) => {
      const providerID = claim.status?.providerID?.toLowerCase();
      return (
        providerID &&
        isTrue(claim, "Launched") &&
        !isDeleting(claim) &&
        !alive.has(providerID) &&
        !ready.has(providerID)
      );
    }),
  };
}

/** A VM that boots after its claim has gone gets a Ready Node too. That stays closed to pods, and protects nothing. */
const isUnregistered = ({ metadata, spec }: Node): boolean =>
  metadata.labels?.[Label.registered] === undefined && (spec?.taints ?? []).some(isUnregisteredTaint);
