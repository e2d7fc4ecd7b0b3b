import type { ControllerContext } from "../context.ts";
import type { Controller } from "../runtime/controller.ts";

export const hashControllers = (_context: ControllerContext): Controller[] => [];
