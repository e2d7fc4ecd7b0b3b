import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/sequencer.ts";

/** The suite is short of CPU, not of memory. So the control plane collects garbage less often, and no idle thread of it spins. */
const GO = { GOGC: "400", GOMAXPROCS: "1" };

export const project = (name: string, folders: string, options: object) => ({
  test: {
    name,
    include: [`test/${folders}/**/*.test.ts`],
    setupFiles: ["test/support/setup.ts"],
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 250 } },
    env: GO,
    ...options,
  },
});

const BINARIES = "test/support/global-setup.ts";
const e2e = (...names: string[]) => names.map((name) => `test/e2e/${name}.test.ts`);
/** Seeded runs, kills at every step, and waits on real timers. */
const SLOW_E2E = e2e(
  "provisioning-differential",
  "webhook-sequences",
  "install",
  "controller-crashes",
  "consolidation-crashes",
  "surge-autoscaler",
  "controller-collection",
);
/** Walks through many setups, whose parts other files test. With them a slow machine needs over 30 minutes for CI. */
const LONG_E2E = [
  ...e2e("guides", "launch-variants", "images-staging", "drift-standalone"),
  "test/conformance/main-path.test.ts",
];
const ON_MACHINES = { env: { ...GO, BACKEND: "machines" }, isolate: false, globalSetup: [BINARIES] };

export default defineConfig({
  test: {
    // Most end-to-end time is spent waiting on other processes, so workers may outnumber cores.
    maxWorkers: 4,
    sequence: { sequencer: SlowestFirst },
    projects: [
      // Loading the Azure SDK and the schemas anew for each file would take longer than the tests do.
      project("unit", "unit", { isolate: false }),
      project("simulation", "simulation", { isolate: false }),
      // A worker also keeps its sandbox for the next file.
      project("sandbox", "{e2e,conformance}", {
        exclude: [...SLOW_E2E, ...LONG_E2E],
        isolate: false,
        globalSetup: [BINARIES],
      }),
      project("slow", "", {
        include: ["test/{compat,soak}/*.test.ts", ...SLOW_E2E],
        isolate: false,
        globalSetup: [BINARIES, "test/compat/build-release.ts"],
      }),
      project("long", "", { include: LONG_E2E, isolate: false, globalSetup: [BINARIES] }),
      // The other projects run these files against VMs.
      project("slow-machines", "", { include: e2e("controller-claims"), ...ON_MACHINES }),
      project("long-machines", "", { include: e2e("controller-collection", "controller-crashes"), ...ON_MACHINES }),
    ],
  },
});
