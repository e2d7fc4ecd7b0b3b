import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/support/sequencer.ts";

export default defineConfig({
  test: {
    include: ["test/{unit,e2e,conformance}/**/*.test.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    setupFiles: ["test/support/loopback-only.ts"],
    // Most end-to-end time is spent waiting on other processes, so workers may outnumber cores.
    maxWorkers: 3,
    sequence: { sequencer: SlowestFirst },
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 150 } },
  },
});
