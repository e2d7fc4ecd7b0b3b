import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { describe, onTestFinished, vi } from "vitest";
import { reservePorts } from "../../sandbox/runtime/ports.ts";
import { executablesIn } from "../../shared/util/executables.ts";
import { installedBinaries } from "./binaries.ts";
import { scratchFolder } from "./run.ts";

const { prometheus, promtool, actionlint } = await installedBinaries();
const [browser] = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
  executablesIn(process.env.PATH.split(delimiter), name),
);

export { actionlint, promtool };

const describeWith = (path, remedy) => (name, suite) => {
  if (path) return describe(name, suite);
  process.stderr.write(`skipped "${name}": ${remedy}\n`);
  return describe.skip(name, () => {});
};

export const describeWithPrometheus = describeWith(
  prometheus,
  "no Prometheus; with micromamba on the PATH it is installed",
);
export const describeWithPromtool = describeWith(promtool, "no promtool on the PATH, and apt-get could not fetch it");
export const describeWithActionlint = describeWith(
  actionlint,
  "no actionlint; with micromamba on the PATH it is installed",
);
export const describeWithChromium = describeWith(browser, "no chromium on the PATH");

/** A Prometheus that scrapes one port several times a second, until the test ends. Returns its query function. */
export async function startPrometheus(metricsPort) {
  const holder = createServer();
  const { web } = await reservePorts(holder, ["web"]);
  let child;
  const folder = scratchFolder();
  onTestFinished(async () => {
    holder.close();
    if (child.kill("SIGKILL")) await once(child, "exit");
  });
  const config = {
    global: { scrape_interval: "500ms" },
    scrape_configs: [{ job_name: "sandbox", static_configs: [{ targets: [`127.0.0.1:${metricsPort}`] }] }],
  };
  writeFileSync(join(folder, "prometheus.yml"), JSON.stringify(config));
  child = spawn(prometheus, [`--web.listen-address=127.0.0.1:${web}`], { cwd: folder, stdio: "ignore" });

  async function query(expr) {
    const response = await fetch(`http://127.0.0.1:${web}/api/v1/query?${new URLSearchParams({ query: expr })}`);
    const { data, error } = await response.json();
    if (error) throw new Error(`${expr}: ${error}`);
    return data.result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  }
  await vi.waitUntil(
    () =>
      query("up == 1").then(
        ({ length }) => length,
        () => false,
      ),
    { timeout: 60_000, interval: 200 },
  );
  return query;
}

/** Headless, and unable to look up any host. */
export const launchChromium = () =>
  chromium.launch({
    executablePath: browser,
    args: [
      ...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"],
      ...["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"],
    ],
  });
