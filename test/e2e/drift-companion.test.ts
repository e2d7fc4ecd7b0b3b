import { describe } from "vitest";
import { describeDriftCommands } from "./drift/commands.suite.ts";

describe("with our CRDs and no webhook", () => {
  describeDriftCommands({ webhook: false });
});
