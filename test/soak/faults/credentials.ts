// Each fault resolves, once it is over, with whether it took effect.
import { randomBytes } from "node:crypto";
import { NAMESPACE } from "../../../sandbox/runtime/plan.ts";
import { createdAt } from "../../../shared/api/objects.ts";
import { ignoring, isConflict } from "../../../shared/kube/errors.ts";
import { WEBHOOK_NAME } from "../../../shared/service/webhook-configuration.ts";
import { DAY, timestamp } from "../../../shared/util/clock.ts";
import { persist, waitUntil } from "../patience.ts";

const TOKEN_TYPE = "bootstrap.kubernetes.io/token";

export const CREDENTIAL_FAULTS = {
  /** A new account of the same name makes the API server refuse the old tokens, as it would expired ones. */
  async "service account tokens revoked and replaced"({ sandbox }) {
    const accounts = sandbox.kube.resource({ apiVersion: "v1", kind: "ServiceAccount", plural: "serviceaccounts" });
    for (const name of ["aks-karpenter-controller", "aks-karpenter-webhook"]) {
      await persist(() => accounts.in(NAMESPACE).delete(name));
      await persist(() => accounts.in(NAMESPACE).create({ metadata: { name } }).catch(ignoring(isConflict)));
    }
    await persist(() => sandbox.rotateTokens());
    return true;
  },

  /** The token before the new one stays, for the VMs that are booting with it. */
  async "bootstrap token rotated"({ sandbox }) {
    const secrets = sandbox.kube.secrets.in("kube-system");
    const tokens = await persist(() => secrets.list({ fieldSelector: `type=${TOKEN_TYPE}` }));
    const id = randomBytes(3).toString("hex");
    const stringData = {
      "token-id": id,
      "token-secret": randomBytes(8).toString("hex"),
      "usage-bootstrap-authentication": "true",
      expiration: timestamp(Date.now() + 400 * DAY),
    };
    const token = { metadata: { name: `bootstrap-token-${id}` }, type: TOKEN_TYPE, stringData };
    await persist(() => secrets.create(token).catch(ignoring(isConflict)));
    for (const { metadata } of tokens.sort((a, b) => createdAt(b) - createdAt(a)).slice(1)) {
      await persist(() => secrets.delete(metadata.name));
    }
    return true;
  },

  async "webhook certificate deleted and reissued"({ sandbox: { kube } }) {
    const served = async () => JSON.stringify((await kube.configMaps.in(NAMESPACE).get(WEBHOOK_NAME)).data);
    const before = await persist(served);
    await persist(() => kube.secrets.in(NAMESPACE).delete(`${WEBHOOK_NAME}-tls`));
    await waitUntil("the webhook serves a new certificate", async () => (await served()) !== before);
    return true;
  },
};
