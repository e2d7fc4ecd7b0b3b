import { classNameOf } from "../../api/class-ref.ts";
import { Annotation, CLASS_KIND, Label } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import type { NodePool } from "../../api/nodepool.ts";
import type { KubeObject } from "../../api/objects.ts";
import { hashClass, hashPool, type ProvenHash } from "../proof.ts";
import { recordedSpec, recordOf } from "../record.ts";
import { CLASS_STAMP_KEYS, CURRENT_VERSION, POOL_STAMP_KEYS, POOL_VERSION, type StampKeys } from "../stamp.ts";

/** A kind whose hash its claims carry: the "owner" of those claims. Classes and pools migrate by the same rules. */
export interface HashedKind<Owner extends KubeObject> {
  name: string;
  keys: StampKeys;
  currentVersion: string;
  hash(owner: Owner, version: string, now: number): ProvenHash;
  ownerNameOf(claim: NodeClaim): string | undefined;
  /** The annotations that go on a claim with the owner's hash. */
  record(owner: Owner, version: string): Record<string, string>;
  /** Whether the claim's own record shows that its hash is a true one. */
  isProven(claim: NodeClaim): boolean;
}

export const CLASSES: HashedKind<NodeClass> = {
  name: CLASS_KIND,
  keys: CLASS_STAMP_KEYS,
  currentVersion: CURRENT_VERSION,
  hash: hashClass,
  ownerNameOf: ({ spec }) => classNameOf(spec.nodeClassRef),
  record({ spec }, version): Record<string, string> {
    const record = recordOf(spec, version);
    return record === undefined ? {} : { [Annotation.classSpec]: record };
  },
  isProven: (claim) => recordedSpec(claim) !== undefined,
};

export const POOLS: HashedKind<NodePool> = {
  name: "NodePool",
  keys: POOL_STAMP_KEYS,
  currentVersion: POOL_VERSION,
  hash: hashPool,
  ownerNameOf: ({ metadata, spec }) => classNameOf(spec.nodeClassRef) && metadata.labels?.[Label.nodePool],
  record: () => ({}),
  isProven: () => false,
};
