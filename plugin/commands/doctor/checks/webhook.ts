import { KubeError } from "../../../../shared/kube/errors.ts";
import { probeWebhook } from "../../../../shared/service/webhook-check.ts";
import { PROGRAM } from "../../../cli/help.ts";
import { type Check, ok, skipped } from "../support/check.ts";
import { inNamespace, logsOf } from "../support/commands.ts";
import { findWebhook } from "../support/webhook.ts";

/** The webhook fails open, so only a write shows whether it is being called. */
const webhook: Check = async (examination) => {
  const { configuration, namespace } = await findWebhook(examination);
  if (!configuration) {
    return {
      status: "failed",
      message: "It is deployed, but nothing tells the API server to call it.",
      fix: "Its MutatingWebhookConfiguration is gone. Install again, with the values that you used before:",
      commands: [`${PROGRAM} install -n ${namespace}`],
    };
  }
  const blocking = configuration.webhooks?.filter(({ failurePolicy }) => failurePolicy !== "Ignore") ?? [];
  if (blocking.length > 0) {
    return {
      status: "failed",
      message: "It fails closed: while it is down, no node can be launched.",
      details: blocking.map(({ name, failurePolicy }) => `${name} has failurePolicy ${failurePolicy}`),
      fix: "Set failurePolicy back to Ignore:",
      commands: [`kubectl edit mutatingwebhookconfiguration ${configuration.metadata.name}`],
    };
  }

  const answer = await probeWebhook(examination.kube).catch((error) => {
    // An admission policy of the cluster may refuse the empty class that the probe creates.
    if (error instanceof KubeError && [400, 422].includes(error.code)) return error;
    throw error;
  });
  if (answer instanceof KubeError) return skipped(`The cluster refused the probe, an empty class: ${answer.message}`);
  if (answer === "forbidden") return skipped("You may not create aksnodeclasses, which the probe does as a dry run.");
  if (answer === "answers") return ok("It stamped a class that was created as a dry run.");
  return {
    status: "failed",
    message: "It does not answer, so writes go through without a stamp.",
    fix: "If webhook-ca fails too, start there. Else see that its pods are ready, and that no network policy keeps out konnectivity-agent of kube-system, through which AKS calls it:",
    commands: [inNamespace(namespace, "get pods,networkpolicies"), logsOf("webhook", namespace)],
  };
};

export default webhook;
