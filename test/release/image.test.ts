// Each program runs in the built image, with the arguments of the chart's Deployment, in place of the sandbox's own.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { Annotation } from "../../shared/api/names.ts";
import { Chart } from "../../shared/chart/chart.ts";
import { stage } from "../support/drift/stage.ts";
import { fleetOf } from "../support/fleet.ts";
import { SOCKET_GUARD } from "../support/guard.ts";
import { nodeClass } from "../support/objects.ts";
import { ROOT, run, scratchFolder } from "../support/run.ts";
import { useSandbox } from "../support/sandbox.ts";

const { IMAGE_CONTAINER, SOCKET_GUARD_LOG } = process.env;
const USER = "65532";

const sandbox = useSandbox({ controller: false, webhook: true });
const fleet = fleetOf(sandbox);
const chart = new Chart(join(ROOT, "dist"));

/** The arguments of `buildah` that run a command in the image, under the socket guard. */
function inImage(command, env = {}) {
  const credentials = scratchFolder();
  cpSync(join(sandbox.dir, "credentials"), credentials, { recursive: true });
  chmodSync(SOCKET_GUARD_LOG, 0o666);
  const mounts = [
    `${credentials}:${join(sandbox.dir, "credentials")}:ro`,
    `${SOCKET_GUARD}:/socket-guard.cjs:ro`,
    `${SOCKET_GUARD_LOG}:/refusals`,
  ];
  const variables = { ...env, NODE_OPTIONS: "--require /socket-guard.cjs", SOCKET_GUARD_LOG: "/refusals" };
  execFileSync("chown", ["-R", USER, credentials]);
  return [
    "run",
    ...mounts.flatMap((mount) => ["--volume", mount]),
    ...Object.entries(variables).flatMap(([name, value]) => ["--env", `${name}=${value}`]),
    ...[IMAGE_CONTAINER, "--", ...command],
  ];
}

/** Runs a program until the test ends, and checks that it is not root and that SIGTERM ends it cleanly. */
async function start(program, values = {}) {
  const { spec } = chart
    .render(chart.values(values), "aks-karpenter")
    .find(({ kind, metadata }) => kind === "Deployment" && metadata.name === `aks-karpenter-${program}`);
  const { Entrypoint } = JSON.parse((await run("buildah", ["inspect", IMAGE_CONTAINER])).stdout).OCIv1.config;
  // Not what the sandbox inherited from this process, nor the mode, which the chart's arguments must choose.
  const isOwn = ([name, value]) => process.env[name] !== value && !["STANDALONE", "OBSERVE"].includes(name);
  const env = Object.fromEntries(Object.entries(sandbox.programEnv(program)).filter(isOwn));

  const command = [...Entrypoint, ...spec.template.spec.containers[0].args];
  const buildah = spawn("buildah", inImage(command, env), { stdio: ["ignore", "inherit", "inherit"] });
  const exited = once(buildah, "exit");
  onTestFinished(async () => {
    if (buildah.exitCode === null) process.kill(lastDescendant(buildah.pid), "SIGTERM");
    expect(await exited).toEqual([0, null]);
  });
  const readiness = () => fetch(`http://127.0.0.1:${env.HEALTH_PROBE_PORT}/readyz`).then((reply) => reply.text());
  await expect.poll(readiness).toBe("ok\n");
  expect(readFileSync(`/proc/${lastDescendant(buildah.pid)}/status`, "utf8")).toContain(`Uid:\t${USER}\t${USER}\t`);
}

/** buildah reaches the program through two copies of itself. */
function lastDescendant(pid) {
  const child = Number(spawnSync("pgrep", ["--parent", String(pid)], { encoding: "utf8" }).stdout);
  return child ? lastDescendant(child) : pid;
}

it("holds the bundles and their licences, which its user cannot change", async () => {
  const list = async (...tests) =>
    (await run("buildah", inImage(["find", "/app", ...tests]))).stdout.split("\n").sort();
  expect(await list("-maxdepth", "2", "-mindepth", "1")).toEqual([
    ...["", "/app/LICENSE", "/app/THIRD-PARTY-NOTICES.txt", "/app/dist", "/app/dist/cluster", "/app/package.json"],
  ]);
  expect(await list("-writable")).toEqual([""]);
});

it("runs under the tests' socket guard", async () => {
  const { stdout } = await run("buildah", inImage(["node", "--print", "net.Socket.prototype.connect.toString()"]));
  expect(stdout).toContain("ALLOWED_HOSTS");
});

it("runs the webhook, which stamps a class", async () => {
  await sandbox.stop("webhook");
  await start("webhook");
  const stamp = async () =>
    (await sandbox.kube.classes.create(nodeClass("probe"), { dryRun: true })).metadata.annotations;
  await expect.poll(stamp).toMatchObject({ [Annotation.classHash]: "11637731675550486674" });
  await sandbox.kube.webhookConfigurations.delete("aks-karpenter");
});

it("runs the observer, which records a removal", async () => {
  await start("observer", { observer: { enabled: true } });
  const history = async () => JSON.parse((await sandbox.plugin(["history", "-o", "json"])).stdout);
  await expect.poll(async () => (await history()).watching).toBe(true);
  await stage(sandbox, "web", { nodes: 1 });
  await sandbox.kube.claims.delete("web-1");
  await expect.poll(() => sandbox.kube.removals.list()).toMatchObject([{ spec: { nodeClaim: "web-1" } }]);
  await sandbox.kube.pools.delete("web");
});

it("runs the controller, which launches a node and removes it", async () => {
  await start("controller", { standalone: true });
  await fleet.addClass();
  await fleet.addNode("first");
  expect(await fleet.partsOf("first")).toEqual(["claim", "node", "vm", "nic"]);
  await sandbox.kube.claims.delete("first");
  await expect.poll(() => fleet.partsOf("first")).toEqual([]);
});
