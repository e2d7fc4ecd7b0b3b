import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/sequencer.ts";

export default defineConfig({
  test: {
    setupFiles: ["test/support/loopback-only.ts"],
    // Most end-to-end time is spent waiting on other processes, so workers may outnumber cores.
    maxWorkers: 3,
    sequence: { sequencer: SlowestFirst },
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 150 } },
    projects: [
      // Loading the Azure SDK and the schemas anew for each file would take longer than the tests do.
      { extends: true, test: { name: "unit", include: ["test/unit/**/*.test.ts"], isolate: false } },
      {
        extends: true,
        test: {
          name: "sandbox",
          include: ["test/{e2e,conformance}/**/*.test.ts"],
          globalSetup: ["test/support/global-setup.ts"],
        },
      },
      {
        extends: true,
        test: {
          name: "compat",
          include: ["test/compat/**/*.test.ts"],
          globalSetup: ["test/support/global-setup.ts", "test/compat/build-release.ts"],
        },
      },
    ],
  },
});
