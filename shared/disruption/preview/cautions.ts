import { changedKnownFields, changedKnownTemplateFields } from "../../hash/changes.ts";
import { classStampOf, POOL_VERSION, poolStampOf } from "../../hash/stamp.ts";
import { readPolicy } from "../../provider/images/policy.ts";
import { type ClusterState, classNameOfPool } from "../../state/cluster-state.ts";
import { count, someOf } from "../../util/words.ts";
import { holdOf } from "../budgets/freeze.ts";
import { budgetWarnings } from "../budgets/rules.ts";
import { contradictions } from "../drift/requirements.ts";
import { uncomparableStamps } from "../drift/warnings.ts";
import { type Edit, type Proposal, versionOf } from "./edits.ts";

/** The edits that may replace nodes although we find none, and why we cannot tell. */
export function doubts(proposal: Proposal, pinsAct: boolean): { edits: Edit[]; why: string } | undefined {
  const { kind, name, live, next, edits } = proposal;
  if (!live || edits.length === 0) return undefined;
  const [version, implemented] =
    kind === "NodePool" ? [poolStampOf(live)?.version, POOL_VERSION] : [classStampOf(live)?.version, versionOf(live)];
  if (version !== undefined && version !== implemented) {
    return {
      edits,
      why: `${kind} ${name} has hash version ${version}, which may hash other fields than we know; upgrade aks-karpenter`,
    };
  }
  const hashed = edits.filter(({ reason }) => reason === "NodeClassDrift" || reason === "NodePoolDrifted");
  const known =
    kind === "NodePool"
      ? changedKnownTemplateFields(live.spec.template, next.spec.template)
      : changedKnownFields(live.spec, next.spec, implemented);
  if (hashed.length > 0 && known.length === 0) {
    const fields = someOf(hashed.map(({ field }) => field));
    return {
      edits: hashed,
      why: `${kind} ${name} changes ${fields}, which this version of aks-karpenter does not know; that may replace all its nodes`,
    };
  }
  const policy = edits.filter(({ reason }) => reason === "ImageDrift");
  if (!pinsAct || policy.length === 0 || readPolicy(next.metadata.annotations).policy.pin) return undefined;
  return {
    edits: policy,
    why: `the image policy of class ${name} changes, and only the gallery knows which images it then gets; see images list`,
  };
}

/** What else the author of the files would want to hear. `after` is the cluster as they would leave it. */
export function cautions(after: ClusterState, proposals: Proposal[], pinsAct: boolean): string[] {
  const rehashed = proposals.filter(({ edits }) => edits.some(({ reason }) => reason === "NodeClassDrift"));
  const classNames = new Set<string | undefined>(rehashed.map(({ name }) => name));
  return [
    ...proposals.flatMap((proposal) => [
      ...keptFields(proposal),
      ...(pinsAct ? [] : idlePolicy(proposal)),
      ...poolCautions(after, proposal),
    ]),
    ...uncomparableStamps(
      after,
      after.claims.filter((claim) => classNames.has(after.classNameOf(claim))),
    ),
  ];
}

function keptFields({ kind, name, kept }: Proposal): string[] {
  if (kept.length === 0) return [];
  return [
    `${kind} ${name} keeps ${someOf(kept, 3)}, as kubectl apply removes only what it once applied. ` +
      "Flux, Helm and kubectl replace may remove more, and so replace nodes: preview that with --replace",
  ];
}

const idlePolicy = ({ name, edits }: Proposal): string[] =>
  edits.some(({ reason }) => reason === "ImageDrift")
    ? [`the image policy of class ${name} has no effect: only our own controller follows it`]
    : [];

function poolCautions(after: ClusterState, { kind, name, live, next }: Proposal): string[] {
  if (kind !== "NodePool") return [];
  const className = classNameOfPool(next);
  const fewer = Number(live?.spec.replicas ?? 0) - Number(next.spec.replicas ?? 0);
  return [
    ...(className === undefined || after.classes.has(className)
      ? []
      : [`pool ${name} names class ${className}, which is neither in the cluster nor in the files`]),
    ...(live && holdOf(live) && !holdOf(next)
      ? [`pool ${name} is frozen, and applying its budgets would end the freeze`]
      : []),
    ...(fewer > 0 ? [`pool ${name} would lose ${count(fewer, "node")}, and budgets do not slow a scale-down`] : []),
    ...contradictions(next).map(
      (key) =>
        `every new node of pool ${name} would drift at once: its label ${key} breaks the pool's own requirements`,
    ),
    ...budgetWarnings(next),
  ];
}
