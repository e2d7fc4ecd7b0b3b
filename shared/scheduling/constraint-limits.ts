// Anyone who may create a pod can write its constraints, and some of them multiply: each required term with each
// preferred one, each spread with them all. Without a bound, one pod of a megabyte takes all the planner's memory.
import type { PodSpec } from "../api/objects.ts";
import { jsonOf } from "../util/json.ts";
import { specRequests } from "./requests.ts";

const MOST_RULES = 200;
const MOST_CONSTRAINT_BYTES = 64 * 1024;

/** Why the pod's constraints are too large to simulate, if they are. */
export function whyTooComplex(spec: PodSpec | undefined): string | undefined {
  if (!spec) return undefined;
  const parts = [spec.nodeSelector, spec.affinity, spec.topologySpreadConstraints, spec.tolerations];
  const bytes = parts.reduce((sum, part) => sum + (part ? jsonOf(part).length : 0), 0);
  if (bytes > MOST_CONSTRAINT_BYTES) {
    return `its selector, affinity, spread and tolerations take more than the ${MOST_CONSTRAINT_BYTES / 1024} KiB that can be simulated; shorten them`;
  }
  const rules = countRules(spec);
  if (rules <= MOST_RULES) return undefined;
  return `it has ${rules} scheduling rules, and at most ${MOST_RULES} can be simulated; merge or remove some`;
}

function countRules(spec: PodSpec): number {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const nodeTerms = [
    ...(nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? []),
    ...(nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ preference }) => preference),
  ];
  const lists = [
    Object.keys(spec.nodeSelector ?? {}),
    ...nodeTerms.flatMap(({ matchExpressions, matchFields }) => [matchExpressions, matchFields]),
    podAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution,
    spec.topologySpreadConstraints,
    Object.keys(specRequests(spec)),
  ];
  return lists.reduce((sum, list) => sum + (list?.length ?? 0), 0);
}
