import { defineConfig } from "vitest/config";
import { project } from "../../vitest.config.ts";

const BINARIES = "test/support/global-setup.ts";

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      project("archives", "release", {
        root: process.cwd(),
        include: ["test/release/archives.test.ts", "test/e2e/plugin-feel.test.ts"],
        globalSetup: [BINARIES, "test/release/unpack-archive.ts"],
      }),
      project("image", "release", {
        root: process.cwd(),
        include: ["test/release/image.test.ts"],
        globalSetup: [BINARIES, "test/release/build-image.ts"],
      }),
    ],
  },
});
