import { findCondition } from "../../shared/api/conditions.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { ControllerContext } from "../context.ts";
import type { Stage } from "./stage.ts";

export const launchStage =
  (_context: ControllerContext): Stage =>
  async () => ({});

/** Azure is at work on the claim's VM. */
export const isCreatingVm = (claim: NodeClaim): boolean => findCondition(claim, "Launched")?.reason === "CreatingVM";
