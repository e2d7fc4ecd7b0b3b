// A claim's hash says what its VM was built from, so to refresh it would hide drift.
import { Annotation } from "../../shared/api/names.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { hashClassSpec } from "../../shared/hash/hash.ts";
import { recordOf } from "../../shared/hash/record.ts";
import { classStampAnnotations, classStampOf, type Stamp } from "../../shared/hash/stamp.ts";
import { hashKnownClassFields } from "../../shared/hash/unknown-fields.ts";
import { differsFrom, leaveAlone, type Plan, STALE_EXPORT, stampOn, type Write } from "./plan.ts";

const OUR_CONCERN = [Annotation.classHash, Annotation.classHashVersion, Annotation.classSpec];

/** Whether `planClaim` will look at the class. Most updates need none, and so never wait for one. */
export const needsClass = ({ object, stored, byApplyTool }: Write): boolean =>
  !stored || (!byApplyTool && differsFrom(stampOn(object), stampOn(stored)));

export function planClaim(write: Write, className: string, nodeClass: NodeClass | undefined): Plan {
  if (write.stored && write.byApplyTool) return restoreStamp(write);
  if (!needsClass(write)) return leaveAlone();

  const sent = classStampOf(write.object);
  if (sent) return nodeClass ? respectStamp(write, sent, nodeClass) : leaveAlone();
  if (write.stored) return leaveAlone();
  if (nodeClass) return fillStamp(write, nodeClass);
  const message = `there is no AKSNodeClass "${className}", so this claim was left unstamped until its launch`;
  return leaveAlone({ reason: "missing_class", message });
}

function restoreStamp({ object, stored }: Write): Plan {
  const annotations = Object.fromEntries(OUR_CONCERN.map((key) => [key, stored?.metadata.annotations?.[key]]));
  return { annotations, warnings: differsFrom(stampOn(object), stampOn(stored)) ? [STALE_EXPORT] : [] };
}

/** Never overridden. But Karpenter's launch writes no record, so we add one when the class's spec gives this hash. */
function respectStamp({ stored, byUs }: Write, sent: Stamp, nodeClass: NodeClass): Plan {
  if (gives(nodeClass, sent)) return { annotations: recordFor(nodeClass, sent), warnings: [] };
  const { hash } = hashClassSpec(nodeClass.spec, sent.version);
  // On purpose, a migration keeps a drifted claim's old hash, and `roll` writes one that matches nothing.
  if (hash === undefined || sent.hash === stampOn(stored).hash || byUs) return leaveAlone();
  return leaveAlone({
    reason: "hash_mismatch",
    message: `the hash being set is ${sent.hash}, but we hash this claim's class to ${hash}; it was left as sent`,
  });
}

function fillStamp({ object }: Write, nodeClass: NodeClass): Plan {
  const stamp = classStampOf(nodeClass);
  // Half a stamp is completed only with the half that belongs to it.
  if (!stamp || differsFrom(stampOn(object), stamp)) return leaveAlone();
  const isTrue = gives(nodeClass, stamp);
  return { annotations: { ...classStampAnnotations(stamp), ...(isTrue && recordFor(nodeClass, stamp)) }, warnings: [] };
}

const gives = ({ spec }: NodeClass, { hash, version }: Stamp) => hashKnownClassFields(spec, version).hash === hash;

function recordFor({ spec }: NodeClass, { version }: Stamp): Plan["annotations"] {
  const record = recordOf(spec, version);
  return record === undefined ? {} : { [Annotation.classSpec]: record };
}
