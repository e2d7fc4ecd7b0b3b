import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { CHART } from "../support/chart.ts";
import { nodePool } from "../support/objects.ts";
import { ROOT, run } from "../support/run.ts";
import { useSandbox } from "../support/sandbox.ts";

const sandbox = useSandbox();

it("every counter that an alert watches is there at 0 before anything fails", async () => {
  await sandbox.kube.pools.create(nodePool("idle"));
  const rules = Object.values(parse(readFileSync(join(CHART, "alerts.yaml"), "utf8"))).flat();
  const watched = rules.flatMap(({ expr }) => [...expr.matchAll(/(?:increase|rate)\((\w+)(?:\{(.*?)\})?\[/g)]);
  // One for each value that a matcher names, such as both of `reason=~"a|b"`.
  const wanted = watched.flatMap(([, name, matchers = ""]) => {
    const [, label, values] = /(\w+)=~?"([\w|]+)"/.exec(matchers) ?? [];
    return (values?.split("|") ?? [""]).map(
      (value) => new RegExp(`^${name}\\b.*${label ? `${label}="${value}"` : ""}.* 0$`, "m"),
    );
  });
  expect(wanted.length).toBeGreaterThan(2);
  const missing = async () => {
    const scrape = (await Promise.all(["webhook", "controller"].map(sandbox.metrics))).join("\n");
    return wanted.filter((series) => !series.test(scrape));
  };
  await expect.poll(missing).toEqual([]);
});

// What this Node only means to deprecate, a later one warns of: on the terminal, and in the midst of a JSON log.
it("the programs use nothing that Node is about to deprecate", async () => {
  const flag = "--pending-deprecation";
  const plugin = join(ROOT, "dist/plugin/kubectl-aks_karpenter.js");
  for (const command of ["status", "instance-types"]) {
    const { code, stderr } = await run(process.execPath, [flag, plugin, command], { env: sandbox.env });
    expect([code, stderr]).toEqual([0, expect.not.stringContaining("DeprecationWarning")]);
  }
  for (const program of ["webhook", "controller"]) {
    const replica = await sandbox.spawnReplica(program, { NODE_PENDING_DEPRECATION: "1" });
    expect(replica.logs()).not.toContain("DeprecationWarning");
    await replica.stop();
  }
});
