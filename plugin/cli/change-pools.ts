import type { Argv } from "yargs";
import type { NodePool } from "../../shared/api/nodepool.ts";
import type { FreezeStep } from "../../shared/disruption/budgets/freeze.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { isConflict } from "../../shared/kube/errors.ts";
import { choosePools } from "../../shared/state/live.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import { dryRunFlag, outputFlags, selectorFlag } from "./command.ts";
import type { Context } from "./context.ts";
import { listLabelled } from "./select.ts";

const MOST_ATTEMPTS = 5;

export const poolChoice = (parser: Argv) =>
  parser
    .positional("pools", { type: "string", array: true, describe: "Names of pools" })
    .option("all", { type: "boolean", describe: "Every pool" })
    .options({ ...selectorFlag, ...dryRunFlag, ...outputFlags });

interface PoolChoice {
  pools?: string[];
  all?: boolean;
  selector?: string;
  dryRun: boolean;
}

interface Outcome {
  /** As it was before. */
  pool: NodePool;
  action: FreezeStep["action"] | "failed";
  detail: string;
}

/** Carries out `plan` on each chosen pool, prints the outcomes, and hands them to `advise`. One failure stops no other. */
export async function changePools(
  context: Context,
  choice: PoolChoice,
  plan: (pool: NodePool) => FreezeStep,
  advise: (changed: NodePool[]) => Promise<void>,
): Promise<void> {
  const { pools: names = [], all, selector, dryRun } = choice;
  if ([names.length > 0, all, selector].filter(Boolean).length !== 1) {
    throw new UserError("choose the pools in one way: by name, with --all or with -l");
  }
  const kube = await context.kube();
  const pools = selector ? await listLabelled(kube.pools, selector) : choosePools(await kube.pools.list(), names);
  if (pools.length === 0)
    throw new UserError(selector ? `no NodePool matches "${selector}"` : "the cluster has no NodePools");

  const outcomes: Outcome[] = [];
  for (const pool of pools) outcomes.push({ pool, ...(await change(kube, pool, plan, dryRun)) });
  await context.print({
    items: outcomes.map(({ pool, action, detail }) => ({ nodePool: pool.metadata.name, action, detail })),
    extra: { dryRun },
    columns: [
      { header: "NODEPOOL", value: ({ nodePool }) => nodePool },
      { header: "ACTION", value: ({ action }) => (dryRun ? `${action} (dry run)` : action) },
      { header: "DETAIL", value: ({ action, detail }) => (action === "failed" ? "see below" : detail) },
    ],
  });
  await advise(outcomes.filter(({ action }) => action !== "failed" && action !== "unchanged").map(({ pool }) => pool));
  const failures = outcomes.filter(({ action }) => action === "failed");
  if (failures.length > 0)
    throw new UserError(failures.map(({ pool, detail }) => `pool ${pool.metadata.name}: ${detail}`).join("\n"));
}

/** Budgets are replaced as a whole list, so the write rests on what was read and is planned again after a conflict. */
async function change(
  kube: KubeClient,
  first: NodePool,
  plan: (pool: NodePool) => FreezeStep,
  dryRun: boolean,
): Promise<Omit<Outcome, "pool">> {
  for (let pool = first, attempt = 1; ; attempt++) {
    try {
      if (attempt > 1) pool = (await kube.pools.get(pool.metadata.name)) ?? pool;
      const { patch, ...outcome } = plan(pool);
      if (patch && !dryRun) await kube.pools.patchAsRead(pool, patch);
      return outcome;
    } catch (error) {
      if (!isConflict(error) || attempt === MOST_ATTEMPTS) return { action: "failed", detail: messageOf(error) };
    }
  }
}
