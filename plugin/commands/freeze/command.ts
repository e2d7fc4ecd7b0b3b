import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { planFreeze } from "../../../shared/disruption/budgets/freeze.ts";
import { expiresAt } from "../../../shared/disruption/expiry.ts";
import { ignoring, isForbidden } from "../../../shared/kube/errors.ts";
import { poolSelector } from "../../../shared/state/live.ts";
import { changePools, poolChoice } from "../../cli/change-pools.ts";
import { defineCommand } from "../../cli/command.ts";
import { warnAll } from "../../output/layout.ts";
import { age } from "../../output/text.ts";
import { whoWillUndo } from "./gitops.ts";

export default defineCommand({
  usage: "freeze [pools..]",
  describe: "Hold drift replacement on pools, until unfreeze",
  options: poolChoice,
  examples: [
    ["freeze web", "Stop a roll in one pool"],
    ["freeze --all", "Keep a bad image from replacing any more nodes"],
  ],
  run: (args, context) =>
    changePools(context, args, planFreeze, async (pools) => {
      if (pools.length === 0) return;
      const labelSelector = poolSelector(pools.map(({ metadata }) => metadata.name));
      const claims = await (await context.kube()).claims.list({ labelSelector }).catch(ignoring(isForbidden));
      warnAll(context, [
        ...pools.flatMap((pool) => {
          const undoing = whoWillUndo(pool);
          return undoing ? [`pool ${pool.metadata.name}: ${undoing}`] : [];
        }),
        `only drift is held. Newly added nodes still get the new image and spec, and expiry goes on${firstExpiry(claims ?? [], context.clock.now())}`,
      ]);
    }),
});

function firstExpiry(claims: readonly NodeClaim[], now: number): string {
  const [first] = claims
    .filter((claim) => !isDeleting(claim))
    .map((claim) => ({ claim, at: expiresAt(claim) }))
    .filter(({ at }) => Number.isFinite(at))
    .sort((a, b) => a.at - b.at);
  return first ? `: the first is ${first.claim.metadata.name}, in ${age(first.at - now)}` : "";
}
