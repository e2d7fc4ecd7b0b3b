import { isTrue } from "../../../shared/api/conditions.ts";
import { sightings } from "../history.ts";
import { wasInLostZone } from "./objects.ts";

const revisionOf = ({ metadata }) => Number(metadata.resourceVersion);

/** A disk whose VM is deleted under it takes minutes to reach its pod's next node. One etcd orders both kinds. */
export function* disksDetachedFirst(evidence) {
  const doomedAt = new Map();
  for (const { at, object: claim } of sightings(evidence.claimHistory)) {
    const node = `aks-${claim.metadata.name}`;
    if (!isTrue(claim, "InstanceTerminating") || doomedAt.has(node)) continue;
    // The pods of a dead node never let go of their disks.
    doomedAt.set(node, wasInLostZone(evidence, node, at) ? Infinity : revisionOf(claim));
  }
  for (const { object: attachment } of sightings(evidence.attachmentHistory)) {
    const { nodeName, source } = attachment.spec;
    if (revisionOf(attachment) > doomedAt.get(nodeName))
      yield `${source.persistentVolumeName} was still attached to ${nodeName} when its VM was given up`;
  }
}
