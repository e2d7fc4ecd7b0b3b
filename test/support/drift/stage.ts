// Plays upstream Karpenter's part in a sandbox that has no controller: it stamps, resolves images and "launches".
import { spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { stringifyJson } from "../../../shared/util/json.ts";
import { nodeClass, nodePool } from "../objects.ts";
import { pluginCommand } from "../run.ts";
import { classStamp, classStatus, launchedClaim, nodeOfClaim, poolStamp } from "./objects.ts";

export async function settleClass({ kube }, name, image = undefined) {
  const { spec, metadata } = await kube.classes.get(name);
  await kube.classes.patch(name, { metadata: { annotations: classStamp(spec) } });
  return kube.classes.patchStatus(name, { status: classStatus(metadata.generation, image) });
}

export async function settlePool({ kube }, name) {
  const { spec } = await kube.pools.get(name);
  return kube.pools.patch(name, { metadata: { annotations: poolStamp(spec.template) } });
}

export async function editClass(sandbox, name, spec, image = undefined) {
  await sandbox.kube.classes.patch(name, { spec });
  return settleClass(sandbox, name, image);
}

/** Adds claims named POOL-N, with their Nodes, built from the pool and its class as they are now. */
export async function launch({ kube }, poolName, numbers, options = {}) {
  const pool = await kube.pools.get(poolName);
  const builtFrom = await kube.classes.get(pool.spec.template.spec.nodeClassRef.name);
  await Promise.all(
    numbers.map(async (number) => {
      const claim = launchedClaim(`${poolName}-${number}`, pool, builtFrom, options);
      await kube.claims.create(claim);
      await kube.claims.patchStatus(claim.metadata.name, { status: claim.status });
      await kube.nodes.create(nodeOfClaim(claim));
    }),
  );
}

/** A class and a pool, both called `name`, and `nodes` claims. */
export async function stage(sandbox, name, { classSpec = {}, poolSpec = {}, nodes = 0, record = false } = {}) {
  await sandbox.kube.classes.create(nodeClass(name, classSpec));
  await sandbox.kube.pools.create(nodePool(name, name, poolSpec));
  await Promise.all([settleClass(sandbox, name), settlePool(sandbox, name)]);
  await launch(
    sandbox,
    name,
    Array.from({ length: nodes }, (_, at) => at + 1),
    { record },
  );
}

export const withBudgets = (...budgets) => ({ disruption: { consolidateAfter: "0s", budgets } });

/** Runs the plugin under the read-only role. */
export const read = (sandbox, ...args) => sandbox.plugin(args, { readOnly: true });

export const readJson = async (sandbox, ...args) => JSON.parse((await read(sandbox, ...args, "-o", "json")).stdout);

export function diff(sandbox, objects, { args = [], readOnly = true } = {}) {
  const input = [objects]
    .flat()
    .map((object) => stringifyJson(object))
    .join("\n");
  return sandbox.plugin(["diff", "-f", "-", ...args], { input, readOnly });
}

/** The resource versions of everything that a command could write. */
export async function versions({ kube }) {
  const entries = ["classes", "pools", "claims", "nodes"].map(async (kind) =>
    (await kube[kind].list()).map(({ metadata }) => [`${kind}/${metadata.name}`, metadata.resourceVersion]),
  );
  return Object.fromEntries((await Promise.all(entries)).flat());
}

/** Lets `user` read Karpenter's kinds and the given ones of the core group, and nothing else. */
export async function grant(sandbox, user, core) {
  const verbs = ["get", "list", "watch"];
  const rules = [
    { apiGroups: ["karpenter.sh", "karpenter.azure.com"], resources: ["*"], verbs },
    ...core.map((resource) => ({ apiGroups: [""], resources: [resource], verbs })),
  ];
  const apiGroup = "rbac.authorization.k8s.io";
  const create = (kind, body) =>
    sandbox.kube
      .resource({ apiVersion: `${apiGroup}/v1`, kind, plural: `${kind.toLowerCase()}s` })
      .create({ metadata: { name: user }, ...body });
  await create("ClusterRole", { rules });
  await create("ClusterRoleBinding", {
    roleRef: { apiGroup, kind: "ClusterRole", name: user },
    subjects: [{ apiGroup, kind: "User", name: user }],
  });
}

/** Strips the indentation of a template literal, so that expected output can be written as it looks. */
export const screen = ([text]) =>
  text.slice(1).replace(new RegExp(`^ {0,${/^ */.exec(text.slice(1))[0].length}}`, "gm"), "");

/** A running plugin, whose output so far can be read. */
export function follow(sandbox, args) {
  const child = spawn(...pluginCommand(args), { env: { ...process.env, ...sandbox.env } });
  onTestFinished(() => void child.kill());
  const running = { child, stdout: "", stderr: "", code: once(child, "close").then(([code]) => code) };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].on("data", (text) => {
      running[stream] += text;
    });
  }
  return running;
}
