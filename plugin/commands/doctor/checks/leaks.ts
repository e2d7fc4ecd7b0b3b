import { parseProviderID, sameId } from "../../../../shared/azure/ids.ts";
import type { AzureResource } from "../../../../shared/provider/launch/machine.ts";
import { Machines } from "../../../../shared/provider/launch/machines.ts";
import { findOrphans } from "../../../../shared/provider/launch/orphans.ts";
import { isOfCluster } from "../../../../shared/provider/tags.ts";
import { createLogger } from "../../../../shared/service/log.ts";
import { messageOf } from "../../../../shared/util/errors.ts";
import { shellWord } from "../../../../shared/util/shell.ts";
import { count } from "../../../../shared/util/words.ts";
import { type Check, EarlyResult, ok, skipped } from "../support/check.ts";
import { logsOf } from "../support/commands.ts";
import type { Controller } from "../support/controller.ts";

const leaks: Check = async (examination) => {
  const { kube } = examination;
  const controller = await examination.controller();
  const { settings } = controller;
  // With another cluster's settings in the environment, every VM of that cluster would look leaked.
  const nodes = await kube.nodes.list();
  const groups = nodes.flatMap(({ spec }) => parseProviderID(spec?.providerID ?? "")?.resourceGroup ?? []);
  if (groups.length > 0 && !groups.some((group) => sameId(group, settings.nodeResourceGroup))) {
    return skipped(`The cluster's nodes are not in ${settings.nodeResourceGroup}, which the settings name.`);
  }

  // Azure first: a claim is older than its VM, so whatever is listed here has its claim in any later list.
  const [vms, nics] = await listMachines(controller);
  const claims = await kube.claims.list({ pageSize: 0 });

  const straysWhere = (counts: (resource: AzureResource) => boolean) => {
    const marked = <T extends AzureResource>(all: T[]) => all.map((each) => ({ ...each, isOurs: counts(each) }));
    const orphans = findOrphans({ vms: marked(vms), nics: marked(nics), claims, nodes });
    return {
      amount: `${count(orphans.vms.length, "VM")} and ${count(orphans.nics.length, "NIC")}`,
      details: [...orphans.vms.map(({ name }) => `VM ${name}`), ...orphans.nics.map(({ name }) => `NIC ${name}`)],
    };
  };

  const ours = straysWhere(({ isOurs }) => isOurs);
  if (ours.details.length > 0) {
    return {
      status: "failed",
      message: `${ours.amount} of ours have no claim.`,
      details: ours.details,
      fix: "The controller deletes them within minutes of finding them. If they stay, see why:",
      commands: [logsOf("controller", controller.namespace)],
    };
  }
  const theirs = straysWhere(({ tags }) => isOfCluster(tags, settings.clusterName));
  if (theirs.details.length === 0) return ok("No VM or NIC has outlived its claim.");
  const group = shellWord(settings.nodeResourceGroup);
  return {
    status: "warning",
    message: `${theirs.amount} of another Karpenter have no claim.`,
    details: theirs.details,
    fix: "We never delete what we did not make. If that Karpenter is gone, and they are of no use:",
    commands: [`az vm delete -g ${group} -n NAME`, `az network nic delete -g ${group} -n NAME`],
  };
};

async function listMachines(controller: Controller) {
  const { settings, signal } = controller;
  try {
    return await controller.asAdmin((arm) => {
      const machines = new Machines(arm, settings, createLogger("silent"));
      return Promise.all([machines.list(signal), machines.listNics(signal)]);
    });
  } catch (error) {
    if (error instanceof EarlyResult) throw error;
    throw new EarlyResult({ ...skipped("Azure did not list the VMs and NICs."), details: [messageOf(error)] });
  }
}

export default leaks;
