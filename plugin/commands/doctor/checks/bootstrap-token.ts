import { type Deployment, keyOf } from "../../../../shared/api/objects.ts";
import {
  type BootstrapToken,
  lastsForALaunch,
  listBootstrapTokens,
} from "../../../../shared/provider/bootstrap/token.ts";
import { DAY } from "../../../../shared/util/clock.ts";
import { containerEnv } from "../../../cli/container-env.ts";
import { age } from "../../../output/text.ts";
import { type Check, type CheckResult, ok, skipped } from "../support/check.ts";
import type { Examination } from "../support/examination.ts";

const SOON_MS = 7 * DAY;
const VARIABLE = "KUBELET_BOOTSTRAP_TOKEN";
const LIST = "kubectl -n kube-system get secrets | grep bootstrap-token";

const bootstrapToken: Check = async (examination) => {
  const { kube, now } = examination;
  const upstream = await examination.deployment("upstream");
  if (!(await examination.hasController())) {
    if (upstream) return ofUpstream(upstream, examination);
    await examination.controller();
  }
  const [longest] = await listBootstrapTokens(kube);
  return judge(longest, now, {
    subject: "The bootstrap token",
    whenAbsent: "kube-system has no bootstrap token",
    fix: "AKS issues a new token when the cluster is reconciled:",
    commands: ["az aks update -n CLUSTER -g GROUP", LIST],
  });
};

/** Upstream is given one token when it is installed, and keeps it however AKS rotates them. */
async function ofUpstream(deployment: Deployment, { kube, now }: Examination): Promise<CheckResult> {
  const { [VARIABLE]: given } = await containerEnv(kube, deployment, (name) => name === VARIABLE);
  if (!given) return skipped(`${keyOf(deployment)} does not set ${VARIABLE}.`);
  const token = (await listBootstrapTokens(kube)).find(({ token }) => token === given);
  return judge(token, now, {
    subject: "Karpenter's bootstrap token",
    whenAbsent: "Karpenter's bootstrap token is no longer valid",
    fix: `Set ${VARIABLE} of the Deployment ${keyOf(deployment)} to a current token:`,
    commands: [LIST],
  });
}

function judge(
  token: BootstrapToken | undefined,
  now: number,
  { subject, whenAbsent, ...remedy }: { subject: string; whenAbsent: string; fix: string; commands: string[] },
): CheckResult {
  if (!token) return { status: "failed", message: `${whenAbsent}, so no node can join.`, ...remedy };
  const leftMs = token.expiresAt - now;
  if (leftMs === Number.POSITIVE_INFINITY) return ok(`${subject} does not expire.`);
  if (leftMs > SOON_MS) return ok(`${subject} lasts ${age(leftMs)} more.`);
  const state = leftMs > 0 ? `${subject} expires in ${age(leftMs)}` : `${subject} has expired`;
  return lastsForALaunch(token, now)
    ? { status: "warning", message: `${state}.`, ...remedy }
    : { status: "failed", message: `${state}, so no node can join.`, ...remedy };
}

export default bootstrapToken;
