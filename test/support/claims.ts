export const NOW = Date.parse("2026-01-01T12:00:00Z");
const minutesAgo = (minutes) => new Date(NOW - minutes * 60_000).toISOString();

const STAGES = ["Launched", "Registered", "Initialized"];

/** A stored claim for tests of plans, which has got as far as the condition `reached`. */
export function claimAt(name, reached, { ageMinutes = 1, driftedMinutes, deleting, labels, annotations, spec } = {}) {
  const conditions = STAGES.slice(0, STAGES.indexOf(reached) + 1).map((type) => ({ type, status: "True" }));
  if (driftedMinutes)
    conditions.push({ type: "Drifted", status: "True", lastTransitionTime: minutesAgo(driftedMinutes) });
  return {
    metadata: {
      name,
      uid: `uid-${name}`,
      labels,
      annotations,
      creationTimestamp: minutesAgo(ageMinutes),
      deletionTimestamp: deleting ? minutesAgo(0) : undefined,
    },
    spec: { requirements: [], ...spec },
    status: { conditions, providerID: STAGES.includes(reached) ? `azure:///${name}` : undefined },
  };
}
