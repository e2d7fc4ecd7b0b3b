import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { onTestFinished } from "vitest";
import { ROOT, scratchFolder } from "./run.ts";

/** What the Dockerfile's last stage copies, in a folder of its own. No container engine is involved. */
export function unpackImage() {
  const lastStage = readFileSync(join(ROOT, "manifests/Dockerfile"), "utf8")
    .split(/^FROM /m)
    .at(-1);
  const folder = scratchFolder();
  for (const [, paths] of lastStage.matchAll(/^COPY --from=build (.*)$/gm)) {
    const sources = paths.split(" ");
    const target = sources.pop();
    for (const source of sources) {
      const copy = join(folder, target, target.endsWith("/") ? basename(source) : "");
      cpSync(source.replace(/^\/src\//, ROOT), copy, { recursive: true });
    }
  }
  const [entrypoint] = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(lastStage)[1]);

  /** Runs a Deployment's container until the test ends, with its arguments, its variables and the `injected` ones. */
  function start({ metadata, spec }, injected = {}) {
    const [{ args, env }] = spec.template.spec.containers;
    const rendered = Object.fromEntries(env.map(({ name, value = `${metadata.name}-pod` }) => [name, value]));
    const { PATH, NODE_OPTIONS, SOCKET_GUARD_LOG } = process.env;
    const child = spawn(entrypoint, args, {
      cwd: folder,
      env: { PATH, NODE_OPTIONS, SOCKET_GUARD_LOG, ...rendered, ...injected },
      stdio: ["ignore", "pipe", "inherit"],
    });
    let log = "";
    child.stdout.on("data", (chunk) => {
      log += chunk;
    });
    const exited = once(child, "exit");
    onTestFinished(() => child.kill("SIGKILL") && exited);
    const get = (port, path) => fetch(`http://127.0.0.1:${port}${path}`).then((reply) => reply.text(), String);
    return {
      log: () => log,
      readiness: () => get(rendered.HEALTH_PROBE_PORT, "/readyz"),
      metrics: () => get(rendered.METRICS_PORT, "/metrics"),
    };
  }
  return { folder, start };
}
