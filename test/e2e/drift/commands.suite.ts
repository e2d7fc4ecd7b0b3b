import { useSandbox } from "../../support/sandbox.ts";
import { describeExplaining } from "./explaining.suite.ts";
import { describePreviewing } from "./previewing.suite.ts";
import { describeSteering } from "./steering.suite.ts";
import { describeWhy } from "./why.suite.ts";

/** The drift commands beside another Karpenter, whose part the tests play. Returns the sandbox, for more tests. */
export function describeDriftCommands(options) {
  const sandbox = useSandbox({ controller: false, ...options });
  describeExplaining(sandbox);
  describePreviewing(sandbox);
  describeSteering(sandbox);
  describeWhy(sandbox);
  return sandbox;
}
