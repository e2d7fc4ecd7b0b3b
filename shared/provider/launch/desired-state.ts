import { Label } from "../../api/names.ts";
import type { NodeClaim } from "../../api/nodeclaim.ts";
import type { NodeClass } from "../../api/nodeclass.ts";
import type { OperatorSettings } from "../settings.ts";
import { mergeTags, type Tags, withOwnerTag } from "../tags.ts";

/** The part of a VM that changes without replacing its node. */
export interface DesiredState {
  tags: Tags;
  identities: string[];
  /** For the claim's in-place-update-hash annotation. */
  hash: string;
}

export function desiredState(
  settings: Pick<OperatorSettings, "clusterName" | "additionalTags" | "nodeIdentities">,
  claim: NodeClaim,
  nodeClass: NodeClass,
): DesiredState {
  const identities = [...new Set(settings.nodeIdentities)];
  const tags = mergeTags({
    clusterName: settings.clusterName,
    additional: settings.additionalTags,
    ofClass: nodeClass.spec?.tags,
    nodePool: claim.metadata.labels?.[Label.nodePool],
  });
  // Without the owner tag the hash is upstream's, so taking over its nodes rewrites none of them.
  return { tags: withOwnerTag(tags), identities, hash: inPlaceHash(identities, tags) };
}

function inPlaceHash(identities: string[], tags: Tags): string {
  const members = [
    ...(identities.length > 0 ? [`"identities":${goObject(identities.map((id) => [id, "{}"]))}`] : []),
    `"tags":${goObject(Object.entries(tags).map(([key, value]) => [key, goString(value)]))}`,
  ];
  let fnv1a = 0x811c9dc5;
  for (const byte of Buffer.from(`{${members.join(",")}}`)) fnv1a = Math.imul(fnv1a ^ byte, 0x01000193);
  return String(fnv1a >>> 0);
}

/** As Go writes a map: keys in byte order, which a JavaScript object cannot hold when some look like numbers. */
const goObject = (members: [key: string, json: string][]) =>
  `{${members
    .toSorted(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)))
    .map(([key, json]) => `${goString(key)}:${json}`)
    .join(",")}}`;

const goString = (text: string) =>
  JSON.stringify(text).replace(
    /[<>&\u2028\u2029]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
