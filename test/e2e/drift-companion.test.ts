import { describe } from "vitest";
import { describeDriftCommands } from "../support/drift/suite.ts";

describe("with our CRDs and no webhook", () => {
  describeDriftCommands({ webhook: false });
});
