import type { ControllerContext } from "../context.ts";
import type { Stage } from "./stage.ts";

export const launchStage =
  (_context: ControllerContext): Stage =>
  async () => ({});
