import { ignoring, isForbidden } from "../../../../shared/kube/errors.ts";
import { EarlyResult, notApplicable } from "./check.ts";
import type { Examination } from "./examination.ts";

/** Our webhook's configuration, which may be missing, and its namespace. Ends the check if it is not installed. */
export async function findWebhook(examination: Examination) {
  const configuration = await examination.webhookConfiguration();
  const deployment = await examination.deployment("webhook").catch(ignoring(isForbidden));
  if (!configuration && !deployment) throw new EarlyResult(notApplicable("Our webhook is not installed."));
  const service = configuration?.webhooks?.[0]?.clientConfig.service;
  return {
    configuration,
    namespace: service?.namespace ?? deployment?.metadata.namespace ?? examination.defaultNamespace,
  };
}
