import { isTrue } from "../../shared/api/conditions.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { isDeleting, type Node } from "../../shared/kube/objects.ts";
import { type Machine, machineName, type Nic } from "../../shared/launch/machine.ts";

export interface Inventory {
  vms: readonly Machine[];
  nics: readonly Nic[];
  /** Of every provider. */
  claims: readonly NodeClaim[];
  nodes: readonly Node[];
}

export interface Strays {
  vms: Machine[];
  nics: Nic[];
  /** Launched claims that have neither a VM nor a Ready Node. */
  claims: NodeClaim[];
}

/** What has lost its counterpart. IDs are compared without regard to case, which Azure varies. */
export function findStrays({ vms, nics, claims, nodes }: Inventory): Strays {
  const keys = (values: (string | undefined)[]) => new Set(values.flatMap((value) => value?.toLowerCase() ?? []));
  const claimed = keys(claims.flatMap((claim) => [machineName(claim.metadata.name), claim.status?.providerID]));
  const working = keys(
    nodes.filter((node) => isTrue(node, "Ready")).flatMap((node) => [node.metadata.name, node.spec?.providerID]),
  );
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
        !working.has(providerID)
      );
    }),
  };
}

/** Remembers since when each orphan has been seen as one, without a break. */
export class Probation {
  #since = new Map<string, number>();

  constructor(private readonly graceMs: number) {}

  /** Takes all of this pass's orphans, and returns those that have been so for the whole grace period. */
  review<T extends { name: string }>(orphans: readonly T[], now: number): T[] {
    this.#since = new Map(orphans.map(({ name }) => [name, this.#since.get(name) ?? now]));
    return orphans.filter(({ name }) => now - (this.#since.get(name) ?? now) >= this.graceMs);
  }
}
