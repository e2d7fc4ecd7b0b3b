import { isDeepStrictEqual } from "node:util";
import { isTrue, TRUE, unknownBecause, type Verdict } from "../../shared/api/conditions.ts";
import { Annotation, Finalizer, Label, UNREGISTERED_TAINT } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { MergePatch, Node } from "../../shared/api/objects.ts";
import { ownedBy } from "../../shared/api/owner.ts";
import { parseQuantity } from "../../shared/api/quantity.ts";
import { isPassingTaint, isSameTaint, isUnregisteredTaint } from "../../shared/api/taints.ts";

/**
 * Turns the unregistered taint from NoExecute to NoSchedule; nothing if it is not NoExecute. Were it lifted at once, the
 * scheduler could hear of that before Kubernetes' taint manager, which would then delete the first pods to arrive.
 */
export function planSoftening({ spec }: Node): MergePatch<Node> | undefined {
  if (!spec?.taints?.some((taint) => isSameTaint(taint, UNREGISTERED_TAINT))) return undefined;
  const others = spec.taints.filter((taint) => !isUnregisteredTaint(taint));
  return { spec: { taints: [...others, { ...UNREGISTERED_TAINT, effect: "NoSchedule" }] } };
}

/** The one patch that hands a new Node to its claim and opens it to pods; nothing if that has been done. */
export function planRegistration(claim: NodeClaim, node: Node): MergePatch<Node> | undefined {
  const { labels = {}, finalizers = [], ownerReferences = [] } = node.metadata;
  const owner = ownedBy(claim, "NodeClaim");
  if (labels[Label.registered] === "true" && ownerReferences.some((known) => isDeepStrictEqual(known, owner))) return;

  const taints = node.spec?.taints?.filter((taint) => !isUnregisteredTaint(taint)) ?? [];
  const wanted = [...(claim.spec.taints ?? []), ...(claim.spec.startupTaints ?? [])];
  // A node that booted with its taints may have shed a startup taint already, which must not come back.
  for (const taint of labels[Label.doNotSyncTaints] === "true" ? [] : wanted) {
    if (!taints.some((present) => isSameTaint(present, taint))) taints.push(taint);
  }
  // Our own annotations are bookkeeping of the claim, and some are large.
  const annotations = Object.entries(claim.metadata.annotations ?? {}).filter(
    ([key]) => !key.startsWith("aks-karpenter.io/") && key !== Annotation.lastApplied,
  );
  return {
    metadata: {
      finalizers: [...new Set([...finalizers, Finalizer.termination])],
      ownerReferences: [...ownerReferences.filter(({ kind }) => kind !== owner.kind), owner],
      labels: { ...claim.metadata.labels, [Label.registered]: "true" },
      annotations: Object.fromEntries(annotations),
    },
    spec: { taints },
  };
}

/** The Initialized condition of a registered claim: the first thing that its Node still lacks, or true. */
export function judgeInitialization(claim: NodeClaim, node: Node): NonNullable<Verdict> {
  if (!isTrue(node, "Ready")) return unknownBecause("NodeNotReady", "the Node is not Ready");

  const taints = node.spec?.taints ?? [];
  const startup = taints.find((taint) => claim.spec.startupTaints?.some((known) => isSameTaint(known, taint)));
  if (startup) return unknownBecause("StartupTaintsExist", `the Node still has the startup taint ${startup.key}`);

  const passing = taints.find(isPassingTaint);
  if (passing) return unknownBecause("KnownEphemeralTaintsExist", `the Node still has the taint ${passing.key}`);

  const [missing] =
    Object.entries(claim.spec.resources?.requests ?? {}).find(
      ([name, amount]) => parseQuantity(amount) && !parseQuantity(node.status?.allocatable?.[name] ?? 0),
    ) ?? [];
  return missing ? unknownBecause("ResourceNotRegistered", `the Node does not offer ${missing} yet`) : TRUE;
}
