import { MINUTE } from "../clock.ts";
import { UserError } from "../errors.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Secret } from "../kube/objects.ts";
import { isBootstrapToken } from "./checks.ts";

const TOKEN_TYPE = "bootstrap.kubernetes.io/token";
/** A node has this long to register, and may need its token until the end. */
const REGISTRATION_MS = 15 * MINUTE;

/** Undefined for a Secret that the API server would not authenticate a node with. */
function tokenIn({ metadata, data }: Secret) {
  const field = (name: string) => Buffer.from(data?.[name] ?? "", "base64").toString();
  const token = `${field("token-id")}.${field("token-secret")}`;
  const isUsable =
    isBootstrapToken(token) &&
    metadata.name === `bootstrap-token-${field("token-id")}` &&
    !metadata.deletionTimestamp &&
    field("usage-bootstrap-authentication") === "true";
  if (!isUsable) return undefined;
  const expiresAt = field("expiration") ? Date.parse(field("expiration")) || 0 : Number.MAX_SAFE_INTEGER;
  return { token, expiresAt, createdAt: Date.parse(metadata.creationTimestamp ?? "") || 0 };
}

/** The token that lasts longest, and of those the newest. */
export function chooseToken(secrets: Secret[], now: number): string {
  const [best] = secrets
    .flatMap((secret) => tokenIn(secret) ?? [])
    .sort((a, b) => b.expiresAt - a.expiresAt || b.createdAt - a.createdAt);
  if (best && best.expiresAt > now + REGISTRATION_MS) return best.token;
  const cause = best
    ? "every bootstrap token in kube-system has expired, or will within 15 minutes"
    : "kube-system has no bootstrap token for authentication";
  throw new UserError(
    `${cause}, so no node could join; see: kubectl get secrets -n kube-system --field-selector type=${TOKEN_TYPE}`,
  );
}

/** Read for each launch, since AKS replaces its tokens without notice. */
export async function readBootstrapToken(kube: KubeClient, now: number, signal?: AbortSignal): Promise<string> {
  return chooseToken(await kube.secrets.in("kube-system").list({ fieldSelector: `type=${TOKEN_TYPE}`, signal }), now);
}
