import { falseBecause, TRUE, unknownBecause } from "../../shared/api/conditions.ts";
import { CLASS_GROUP } from "../../shared/api/names.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { asStored, storedSpecSchema } from "../../shared/api/structural.ts";
import { AzureError } from "../../shared/azure/errors.ts";
import { fieldsUnlike, separateClassSpec } from "../../shared/hash/unknown-fields.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isForbidden } from "../../shared/kube/errors.ts";
import { kubeletProblems } from "../../shared/provider/bootstrap/kubelet-config.ts";
import { unsupportedFields } from "../../shared/provider/bootstrap/unsupported.ts";
import type { OperatorSettings } from "../../shared/provider/settings.ts";
import type { Prober } from "./probe.ts";
import { briefly, type StepResult } from "./step.ts";

type Settings = Pick<OperatorSettings, "provisionMode" | "diskEncryptionSetId">;

export const validationStep =
  ({ provisionMode, diskEncryptionSetId }: Settings, probe: Prober, crds: KubeClient["crds"]) =>
  async (nodeClass: NodeClass, signal: AbortSignal): Promise<StepResult> => {
    const unknown = await unknownFieldsInUse(nodeClass, crds, signal);
    if (unknown.length > 0) {
      const message = `this version of aks-karpenter does not know ${unknown.join(", ")}; leave them at the CRD's defaults, or upgrade it`;
      return { verdicts: { ValidationSucceeded: falseBecause("UnsupportedFields", message) } };
    }
    const fields = unsupportedFields(nodeClass.spec, provisionMode);
    if (fields.length > 0) {
      const message = `provision mode ${provisionMode} cannot honour ${fields.join(", ")}; leave them out, or at their defaults`;
      return { verdicts: { ValidationSucceeded: falseBecause("UnsupportedFields", message) } };
    }
    const problems = kubeletProblems(nodeClass.spec);
    if (problems.length > 0)
      return { verdicts: { ValidationSucceeded: falseBecause("InvalidKubeletConfig", problems.join("; ")) } };
    if (!diskEncryptionSetId) return { verdicts: { ValidationSucceeded: TRUE } };
    const { error, validForMs } = await probe(diskEncryptionSetId, signal);
    const verdict = error ? encryptionSetVerdict(diskEncryptionSetId, error) : TRUE;
    return { verdicts: { ValidationSucceeded: verdict }, requeueAfterMs: validForMs };
  };

/** A newer CRD fills in defaults that keep nodes as they were. Any other value asks for something that we would not do. */
async function unknownFieldsInUse({ spec }: NodeClass, crds: KubeClient["crds"], signal: AbortSignal) {
  const { known, unknown } = separateClassSpec(spec);
  if (Object.keys(unknown).length === 0) return [];
  const crd = await crds.get(`aksnodeclasses.${CLASS_GROUP}`, { signal }).catch(ignoring(isForbidden));
  return fieldsUnlike(unknown, separateClassSpec(asStored(known, storedSpecSchema(crd) ?? {})).unknown);
}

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
