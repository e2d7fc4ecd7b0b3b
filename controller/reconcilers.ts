import type { ControllerContext } from "./context.ts";
import { hashControllers } from "./hash/controllers.ts";
import { nodeClassControllers } from "./nodeclass/controllers.ts";
import type { Controller } from "./runtime/controller.ts";

export const allControllers = (context: ControllerContext): Controller[] => [
  ...hashControllers(context),
  ...nodeClassControllers(context),
];
