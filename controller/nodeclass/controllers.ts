import type { ControllerContext } from "../context.ts";
import type { Controller } from "../runtime/controller.ts";

export const nodeClassControllers = (_context: ControllerContext): Controller[] => [];
