import { expect, it } from "vitest";
import pools from "../../../../../../plugin/commands/doctor/checks/pools.ts";
import { cluster, members, NOW } from "../../../../../support/cluster.ts";

it.each([
  [{}, "ok"],
  [{ nodes: undefined }, "skipped"],
])("calls healthy pools ok only if it could read their Nodes (%#)", async (unread, status) => {
  const state = cluster(members(2)).with(unread);
  expect(await pools({ state: async () => state, now: NOW })).toMatchObject({ status });
});
