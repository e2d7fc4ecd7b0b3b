import { afterAll, beforeAll, beforeEach, expect, it } from "vitest";
import { Session } from "../../scripts/tour/session.ts";
import { STEPS } from "../../scripts/tour/steps.ts";
import { PLUGIN } from "../support/run.ts";

/** Declares the demo's steps as tests. `plugin` gives the command of the plugin to try; `flags` go to `sandbox up`. */
export function testMainPath({ plugin = () => [process.execPath, PLUGIN], flags = [] } = {}) {
  let session;
  beforeAll(() => {
    session = new Session({ plugin: plugin(), flags, env: process.env, ownerPid: process.pid });
    return session.open();
  });
  beforeEach(({ onTestFailed }) => onTestFailed(async () => void process.stderr.write(await session.lastLogs())));
  afterAll(() => session?.close());
  it.each(STEPS)("%s", (_, run) => expect(run(session)).resolves.toBeUndefined());
}
