import { falseBecause, TRUE, unknownBecause } from "../../shared/api/conditions.ts";
import { CLASS_GROUP } from "../../shared/api/names.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { AzureError } from "../../shared/azure/errors.ts";
import { separateClassSpec } from "../../shared/hash/unknown-fields.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isForbidden } from "../../shared/kube/errors.ts";
import { whyUnsupported } from "../../shared/provider/bootstrap/unsupported.ts";
import type { OperatorSettings } from "../../shared/provider/settings.ts";
import { keepsCondition, type Prober } from "./probe.ts";
import { briefly, type StepResult } from "./step.ts";

type Settings = Pick<OperatorSettings, "provisionMode" | "diskEncryptionSetId">;

export const validationStep =
  ({ provisionMode, diskEncryptionSetId }: Settings, probe: Prober, crds: KubeClient["crds"]) =>
  async (nodeClass: NodeClass, signal: AbortSignal): Promise<StepResult> => {
    const hasUnknownFields = Object.keys(separateClassSpec(nodeClass.spec).unknown).length > 0;
    const crd = hasUnknownFields
      ? await crds.get(`aksnodeclasses.${CLASS_GROUP}`, { signal }).catch(ignoring(isForbidden))
      : undefined;
    const why = whyUnsupported(nodeClass, provisionMode, crd);
    if (why) return { verdicts: { ValidationSucceeded: falseBecause(why.reason, why.message) } };
    if (!diskEncryptionSetId) return { verdicts: { ValidationSucceeded: TRUE } };
    const { error, validForMs } = await probe(diskEncryptionSetId, signal);
    const isValid = !error || keepsCondition(nodeClass, "ValidationSucceeded", error);
    const verdict = isValid ? TRUE : encryptionSetVerdict(diskEncryptionSetId, error);
    return { verdicts: { ValidationSucceeded: verdict }, requeueAfterMs: validForMs };
  };

function encryptionSetVerdict(id: string, error: unknown) {
  const status = error instanceof AzureError ? error.status : undefined;
  if (status === 401 || status === 403)
    return falseBecause("DiskEncryptionSetRBACMissing", `grant the controller's identity the Reader role on ${id}`);
  if (status === 404) return falseBecause("DiskEncryptionSetNotFound", `there is no disk encryption set ${id}`);
  return unknownBecause("DiskEncryptionSetUnknownError", `cannot read ${id}: ${briefly(error)}`);
}

/** `Preferred` keeps an earlier yes, and otherwise says no: we do not check that the cluster's network can take it. */
export function localDnsStep({ spec, status }: NodeClass): StepResult {
  const mode = spec?.localDNS?.mode;
  const isEnabled = mode === "Required" || (mode === "Preferred" && status?.localDNSState === "Enabled");
  return { status: { localDNSState: isEnabled ? "Enabled" : "Disabled" }, verdicts: { LocalDNSReady: TRUE } };
}
