#!/usr/bin/env node
import { checkOperatorSettings } from "../shared/provider/settings.ts";
import { runService } from "../shared/service/run.ts";
import { runController } from "./run.ts";
import { controllerSettings } from "./settings/controller.ts";

await runService(
  {
    program: "controller",
    describe: "Launches, replaces and removes the nodes of an AKS cluster that has no other Karpenter.",
    settings: controllerSettings,
    check: checkOperatorSettings,
    run: runController,
  },
  process,
);
