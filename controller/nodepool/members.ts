import { isTrue } from "../../shared/api/conditions.ts";
import { Annotation } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import { isDeleting } from "../../shared/api/objects.ts";

export interface Pair {
  old: NodeClaim;
  replacement: NodeClaim;
}

export interface Members {
  /** The claims that count towards `replicas`: not being deleted, and not waiting to replace another. */
  replicas: NodeClaim[];
  pairs: Pair[];
  /** How many claims are being deleted. */
  leaving: number;
}

export function sortMembers(claims: readonly NodeClaim[]): Members {
  const live = new Map(claims.filter((claim) => !isDeleting(claim)).map((claim) => [claim.metadata.name, claim]));
  const members: Members = { replicas: [], pairs: [], leaving: claims.length - live.size };
  const paired = new Set<NodeClaim>();
  for (const claim of live.values()) {
    const old = live.get(claim.metadata.annotations?.[Annotation.replaces] ?? "");
    // A second replacement of one claim is an ordinary member, and so a surplus that scaling removes.
    if (old && !paired.has(old)) {
      paired.add(old);
      members.pairs.push({ old, replacement: claim });
    } else members.replicas.push(claim);
  }
  return members;
}

export const isDrifted = (claim: NodeClaim): boolean => isTrue(claim, "Drifted");
export const isInitialized = (claim: NodeClaim): boolean => isTrue(claim, "Initialized");
