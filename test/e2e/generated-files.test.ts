import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { ROOT, run, scratchFolder } from "../support/run.ts";

describe("the check for stale CRDs", () => {
  const check = (cwd) =>
    run(join(ROOT, "node_modules/.bin/tsx"), [join(ROOT, "scripts/generate.ts"), "--check"], { cwd });

  it("passes on the committed files", async () => {
    expect(await check(ROOT)).toMatchObject({ code: 0, stderr: "" });
  });

  it("fails where they differ", async () => {
    expect(await check(scratchFolder())).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nodepools.yaml is stale"),
    });
  });
});
