import { isDrifted, isInitialized } from "../../controller/nodepool/members.ts";
import { Annotation, Label } from "../api/names.ts";
import type { NodeClaim } from "../api/nodeclaim.ts";
import { createdAt } from "../api/objects.ts";

/** What would be disturbed on a claim's node. */
export interface Load {
  /** Its pods, without those of DaemonSets. */
  pods: number;
  doNotDisrupt: boolean;
}

/** Where the claim is, or is meant to go. */
const zoneOf = ({ metadata }: NodeClaim) =>
  metadata.labels?.[Label.zone] ?? metadata.annotations?.[Annotation.preferredZone] ?? "";

function countByZone(claims: readonly NodeClaim[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const zone of claims.map(zoneOf)) counts.set(zone, (counts.get(zone) ?? 0) + 1);
  return counts;
}

/** A zone for each of `count` new claims, each time the one that then has the fewest. */
export function spread(count: number, zones: readonly string[], staying: readonly NodeClaim[]): (string | undefined)[] {
  const counts = countByZone(staying);
  return Array.from({ length: count }, () => {
    const [zone] = zones.toSorted((a, b) => (counts.get(a) ?? 0) - (counts.get(b) ?? 0) || a.localeCompare(b));
    if (zone) counts.set(zone, (counts.get(zone) ?? 0) + 1);
    return zone;
  });
}

/** The `count` claims that the pool will miss least. Among equals it takes from the fullest zone. */
export function chooseSurplus(
  count: number,
  claims: readonly NodeClaim[],
  loadOf: (claim: NodeClaim) => Load,
): NodeClaim[] {
  const ranked = claims
    .map((claim) => ({ claim, rank: rankOf(claim, loadOf(claim)), pods: loadOf(claim).pods }))
    .sort((a, b) => a.rank - b.rank || a.pods - b.pods || createdAt(a.claim) - createdAt(b.claim));
  // How full its zone will still be when a claim's turn comes, after those before it in that zone have gone.
  const left = countByZone(claims);
  const withZoneSize = ranked.map((entry) => {
    const zoneSize = left.get(zoneOf(entry.claim)) ?? 0;
    left.set(zoneOf(entry.claim), zoneSize - 1);
    return { ...entry, zoneSize };
  });
  return withZoneSize
    .sort((a, b) => a.rank - b.rank || b.zoneSize - a.zoneSize)
    .slice(0, count)
    .map(({ claim }) => claim);
}

/** Lower goes first. */
function rankOf(claim: NodeClaim, { pods, doNotDisrupt }: Load): number {
  if (doNotDisrupt) return 5;
  if (!claim.status?.providerID) return 0;
  if (!isInitialized(claim)) return 1;
  if (pods === 0) return 2;
  return isDrifted(claim) ? 3 : 4;
}
