import { isRecord } from "../../util/json.ts";
import type { KubeObject } from "../objects.ts";
import { type UnknownField, validate } from "../validate.ts";
import { WORKLOAD_KINDS, type WorkloadKind } from "../workloads.ts";
import { type Admission, describeProblem, describeUnknown, hasTooManyValues, nameOf } from "./admit.ts";
import type { ManifestDocument } from "./documents.ts";
import { LIMITS } from "./limits.ts";

/** A workload, or something that its pods refer to, with only the fields that scheduling reads. */
export interface WorkloadManifest {
  kind: WorkloadKind;
  source: string;
  object: KubeObject;
  /** `Kind/name` of its controller, in an export from a cluster. */
  owner?: string;
  /** It has only a `generateName`, so each copy is a new object. */
  isUnnamed: boolean;
}

const KINDS = Object.keys(WORKLOAD_KINDS) as WorkloadKind[];
/** Below these we know every field. */
const FULLY_KNOWN = /\.(resources|affinity|tolerations\[\d+\]|topologySpreadConstraints\[\d+\])\./;
const OFTEN_MISPLACED = /^(replicas|requests|limits|nodeSelector|affinity|tolerations|topologySpreadConstraints)$/;
/** A CronJob's `spec.jobTemplate.spec.template.spec`. */
const DEEPEST_TEMPLATE = 5;

/** Most fields that we pass over are fine. One that was meant to be read would give a wrong plan without a word. */
function problemOfUnread(unread: UnknownField): string[] {
  const name = unread.field.slice(unread.field.lastIndexOf(".") + 1);
  const stem = (word: string) => word.toLowerCase().replace(/s$/, "");
  const isMisplaced = OFTEN_MISPLACED.test(name);
  const isMisspelt = unread.known.some((known) => stem(known) === stem(name));
  return isMisplaced || isMisspelt || FULLY_KNOWN.test(unread.field)
    ? [describeUnknown(unread, "check its spelling and indentation")]
    : [];
}

/** Whether it holds a pod template, as a CronJob or an Argo Rollout does. */
function makesPods(value: unknown, depth = 0): boolean {
  if (!isRecord(value) || depth > DEEPEST_TEMPLATE) return false;
  const parts = [value.spec, value.template, value.jobTemplate];
  return Array.isArray(value.containers) || parts.some((part) => makesPods(part, depth + 1));
}

function ownerOf(metadata: unknown): string | undefined {
  const owners: unknown[] =
    isRecord(metadata) && Array.isArray(metadata.ownerReferences) ? metadata.ownerReferences : [];
  const owner = owners.filter(isRecord).find(({ controller }) => controller === true);
  return owner && `${owner.kind}/${owner.name}`;
}

/** A pod or Job of an export that has run its course. */
function isFinished(status: unknown): boolean {
  if (!isRecord(status)) return false;
  const conditions = Array.isArray(status.conditions) ? status.conditions.filter(isRecord) : [];
  return (
    ["Succeeded", "Failed"].includes(String(status.phase)) ||
    conditions.some(({ type, status }) => (type === "Complete" || type === "Failed") && status === "True")
  );
}

/** Judges a document that `admit` has passed over. One of any other kind has neither a manifest nor problems. */
export function admitWorkload({ source, value }: ManifestDocument): Admission<WorkloadManifest> {
  if (!isRecord(value)) return {};
  const { apiVersion, kind: writtenKind, status, ...body } = value;
  const kind = KINDS.find((known) => known.toLowerCase() === String(writtenKind).toLowerCase());
  // Other projects have kinds of the same names, in groups with a domain of their own.
  const isForeign = String(apiVersion).includes(".") && !String(apiVersion).includes(".k8s.io/");
  if (!kind && apiVersion === "apps/v1" && makesPods(body)) {
    const message = "must be Deployment, ReplicaSet, StatefulSet or DaemonSet";
    return { problems: [describeProblem({ field: "kind", message, found: writtenKind })] };
  }
  if (!kind || isForeign) {
    return makesPods(body)
      ? { warnings: [`skipped the pods of this ${writtenKind}; only its controller knows how many`] }
      : {};
  }
  const { schema, apiVersion: served } = WORKLOAD_KINDS[kind];
  if (writtenKind !== kind)
    return { problems: [describeProblem({ field: "kind", message: `must be ${kind}`, found: writtenKind })] };
  if (apiVersion !== served) {
    return { problems: [describeProblem({ field: "apiVersion", message: `must be ${served}`, found: apiVersion })] };
  }
  if (isFinished(status)) return {};
  if (hasTooManyValues(body)) return { problems: [`it has more than ${LIMITS.objectValues} values`] };

  const { value: read, problems, pruned } = validate<{ metadata?: unknown }>(schema, body);
  const { name, problems: nameProblems } = nameOf(body.metadata);
  const refusals = [
    ...new Set([...nameProblems, ...problems].map(describeProblem)),
    ...pruned.flatMap(problemOfUnread),
  ];
  if (refusals.length > 0) return { problems: refusals };
  const object = { ...read, metadata: { ...(read?.metadata as object), name } };
  const isUnnamed = isRecord(body.metadata) && !body.metadata.name;
  return { manifest: { kind, source, object, owner: ownerOf(body.metadata), isUnnamed } };
}
