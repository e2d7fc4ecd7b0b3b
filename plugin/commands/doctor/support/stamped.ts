import type { NodeClaim } from "../../../../shared/api/nodeclaim.ts";
import { isDeleting, type KubeObject } from "../../../../shared/api/objects.ts";
import type { ProvenHash } from "../../../../shared/hash/proof.ts";
import { CLASSES, type HashedKind, POOLS } from "../../../../shared/hash/rehash/kinds.ts";
import { type Stamp, stampParts } from "../../../../shared/hash/stamp.ts";
import { groupBy } from "../../../../shared/util/collections.ts";

import type { Examination } from "./examination.ts";

/** A class or a pool, with the stamps that it and its claims carry. */
export interface Stamped extends Partial<Stamp> {
  kind: "class" | "pool";
  /** Such as `class default`. */
  title: string;
  ourHash(version: string): ProvenHash;
  /** Those that are not on their way out. */
  claims: (Partial<Stamp> & { claim: NodeClaim })[];
}

export async function stampedOwners(examination: Examination): Promise<Stamped[]> {
  const { claims, classes, pools } = await examination.objects();
  const staying = claims.filter((claim) => !isDeleting(claim));
  const { now } = examination;
  return [...describe("class", CLASSES, classes, staying, now), ...describe("pool", POOLS, pools, staying, now)];
}

function describe<Owner extends KubeObject>(
  kind: Stamped["kind"],
  hashed: HashedKind<Owner>,
  owners: Owner[],
  claims: NodeClaim[],
  now: number,
): Stamped[] {
  const claimsByOwner = groupBy(claims, hashed.ownerNameOf);
  return owners.map((owner) => ({
    kind,
    title: `${kind} ${owner.metadata.name}`,
    ...stampParts(owner, hashed.keys),
    ourHash: (version) => hashed.hash(owner, version, now),
    claims: (claimsByOwner.get(owner.metadata.name) ?? []).map((claim) => ({
      claim,
      ...stampParts(claim, hashed.keys),
    })),
  }));
}
