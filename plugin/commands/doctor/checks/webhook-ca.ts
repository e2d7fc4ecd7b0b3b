import { certificatesIn, expiryOf } from "../../../../shared/service/served-certificate.ts";
import { servedCertificate, trustProblems } from "../../../../shared/service/webhook-check.ts";
import { DAY } from "../../../../shared/util/clock.ts";
import { age } from "../../../output/text.ts";
import { type Check, ok, skipped } from "../support/check.ts";
import { logsOf, restartOf } from "../support/commands.ts";
import { findWebhook } from "../support/webhook.ts";

const SOON_MS = 7 * DAY;

const webhookCa: Check = async (examination) => {
  const { kube, now } = examination;
  const { configuration, namespace } = await findWebhook(examination);
  if (!configuration) return skipped("It needs the webhook's configuration.");
  const served = await servedCertificate(kube, namespace);
  if (served === undefined) {
    return {
      status: "failed",
      message: `The webhook has published no certificate in ${namespace}.`,
      fix: "It does so as it starts. If it runs in another namespace, pass --namespace; else see its log:",
      commands: [logsOf("webhook", namespace)],
    };
  }

  const problems = trustProblems(configuration, served, now);
  if (problems.length > 0) {
    return {
      status: "failed",
      message: "The API server does not trust the webhook's certificate.",
      details: problems,
      fix: "Take caBundle out of any manifest that a tool keeps applying. The webhook, or cert-manager where that issues the certificate, then sets it right:",
      commands: [restartOf("webhook", namespace)],
    };
  }
  const leftMs = Math.min(...certificatesIn(served).map(expiryOf)) - now;
  if (leftMs > SOON_MS) return ok(`Its certificate is trusted, and lasts ${age(leftMs)} more.`);
  return {
    status: "warning",
    message: `Its certificate expires in ${age(leftMs)}.`,
    fix: "Unless it is meant to be short-lived, see why it was not renewed:",
    commands: [logsOf("webhook", namespace)],
  };
};

export default webhookCa;
