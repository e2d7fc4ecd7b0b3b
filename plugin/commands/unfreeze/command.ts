import { describePace, standings } from "../../../shared/disruption/budgets/allowance.ts";
import { planUnfreeze, thawed } from "../../../shared/disruption/budgets/freeze.ts";
import { examine, NO_EXPLANATIONS } from "../../../shared/disruption/drift/claim-drift.ts";
import { ignoring, isForbidden } from "../../../shared/kube/errors.ts";
import { count } from "../../../shared/util/words.ts";
import { readFleet } from "../../cli/cluster.ts";
import { defineCommand } from "../../cli/command.ts";
import { remark } from "../../output/layout.ts";
import { changePools, poolChoice } from "../freeze/change-pools.ts";

export default defineCommand({
  usage: "unfreeze [pools..]",
  describe: "Restore the budgets of frozen pools",
  options: poolChoice,
  examples: [
    ["unfreeze web --dry-run", "How many nodes would then be replaced?"],
    ["unfreeze --all", "Let drift go on everywhere"],
  ],
  run: (args, context) =>
    changePools(context, args, planUnfreeze, async (pools) => {
      if (pools.length === 0) return;
      const poolNames = pools.map(({ metadata }) => metadata.name);
      const fleet = await readFleet(await context.kube(), { poolNames, cached: true }).catch(ignoring(isForbidden));
      if (!fleet) return;
      for (const pool of pools) fleet.pools.set(pool.metadata.name, thawed(pool));
      const now = context.clock.now();
      for (const [name, standing] of standings(fleet, now)) {
        const drifted = standing.claims.filter((claim) => examine(fleet, claim, NO_EXPLANATIONS).drifted).length;
        if (drifted > 0)
          remark(
            context,
            `Pool ${name} has ${count(drifted, "drifted node")}. Its budgets allow ${describePace(standing, now)}.`,
          );
      }
    }),
});
