import { useSandbox } from "../sandbox.ts";
import { describeExplaining } from "./explaining.ts";
import { describePreviewing } from "./previewing.ts";
import { describeSteering } from "./steering.ts";

/** The drift commands beside another Karpenter, whose part the tests play. Returns the sandbox, for more tests. */
export function describeDriftCommands(options) {
  const sandbox = useSandbox({ controller: false, ...options });
  describeExplaining(sandbox);
  describePreviewing(sandbox);
  describeSteering(sandbox);
  return sandbox;
}
