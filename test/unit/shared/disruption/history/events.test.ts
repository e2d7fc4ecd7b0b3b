import { expect, it } from "vitest";
import { removalsInEvents } from "../../../../../shared/disruption/history/events.ts";
import { ago, cluster, member, NOW } from "../../../../support/cluster.ts";

const event = (uid, reason, minutes, message = "") => ({
  metadata: { name: `${reason}-${minutes}` },
  involvedObject: { kind: "NodeClaim", name: "a", uid },
  ...{ reason, message, firstTimestamp: ago(minutes), lastTimestamp: ago(minutes) },
});
const launched = event("before", "Launched", 30);
const expired = (uid) => event(uid, "Expired", 10, "deleting the claim: it is old");

it.each([
  ["a claim that has fallen silent went for an unknown cause", [], [launched], ["Unknown"]],
  ["a claim that was restored with a new uid has not gone", [member("a")], [launched], []],
  ["and when it does go, it goes once", [], [expired("restored"), launched], ["Expired"]],
  ["a stated removal counts though the name is taken again", [member("a")], [launched, expired("before")], ["Expired"]],
])("%s", (_, members, events, causes) => {
  expect(removalsInEvents(cluster(members, { events }), NOW).map(({ spec }) => spec.cause)).toEqual(causes);
});
