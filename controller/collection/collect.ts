import pMap from "p-map";
import { Counter } from "prom-client";
import { sameId } from "../../shared/azure/ids.ts";
import { claimNameOf, type Machine } from "../../shared/launch/machine.ts";
import type { Retire } from "../claims/retire.ts";
import type { ControllerContext } from "../context.ts";
import { type Controller, periodic } from "../runtime/controller.ts";
import { removeNode } from "../termination/remove-node.ts";
import { findStrays, Probation } from "./plan.ts";

const AT_ONCE = { concurrency: 10, stopOnError: false };

/** Deletes our VMs and NICs that have no claim, and the claims whose VM is gone. */
export function garbageCollection(context: ControllerContext, retire: Retire): Controller {
  const { kube, caches, operator, settings, metrics, log, clock } = context;
  const { machines } = operator;
  const vmProbation = new Probation(settings.orphanGraceMs);
  const nicProbation = new Probation(settings.orphanGraceMs);
  const collected = new Counter({
    name: "aks_karpenter_orphans_deleted_total",
    help: "VMs and NICs deleted for having no claim",
    labelNames: ["kind"],
    registers: [metrics],
  });
  const report = (kind: "vm" | "nic", name: string) => {
    collected.inc({ kind });
    log.info({ kind, name }, "deleted an orphan");
  };

  async function removeOrphan(vm: Machine, signal: AbortSignal): Promise<void> {
    const claimName = claimNameOf(vm.name);
    if (!claimName) return;
    await machines.remove(claimName, {}, signal);
    report("vm", vm.name);
    for (const node of caches.nodes.byIndex("providerID", vm.providerID)) await removeNode(kube, node, signal);
  }

  return periodic("garbagecollection", settings.collectionMs, async (signal) => {
    // Azure first: a claim is older than its VM, so whatever is listed here has its claim in any later list.
    const azure = { vms: await machines.list(signal), nics: await machines.listNics(signal) };
    const suspects = findStrays({ ...azure, claims: caches.claims.list(), nodes: caches.nodes.list() });
    const vms = vmProbation.review(suspects.vms, clock.now());
    const nics = nicProbation.review(suspects.nics, clock.now());

    if (vms.length > 0 || nics.length > 0) {
      // A cache may be stale for any length of time. Only the API server's own answer justifies a deletion.
      const [claims, nodes] = [await kube.claims.list({ signal }), await kube.nodes.list({ signal })];
      const confirmed = findStrays({ ...azure, claims, nodes });
      const [dueVms, dueNics] = [new Set(vms), new Set(nics)];
      await pMap(
        confirmed.vms.filter((vm) => dueVms.has(vm)),
        (vm) => removeOrphan(vm, signal),
        AT_ONCE,
      );
      await pMap(
        confirmed.nics.filter((nic) => dueNics.has(nic)),
        async ({ name }) => (await machines.removeNic(name, signal)) === "deleting" && report("nic", name),
        AT_ONCE,
      );
    }

    const ours = suspects.claims.filter((claim) =>
      sameId(claim.status?.providerID ?? "", machines.providerID(claim.metadata.name)),
    );
    await pMap(
      ours,
      async (claim) => {
        // It may have been launched since the list was made.
        const vm = await machines.find(claim.metadata.name, signal);
        if (vm && vm.state !== "Deleting") return;
        await retire(claim, { reason: "VmNotFound", message: "its VM was evicted or deleted" }, signal);
      },
      AT_ONCE,
    );
  });
}
