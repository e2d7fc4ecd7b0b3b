#!/usr/bin/env node
import { runService } from "../shared/service.ts";
import { runWebhook } from "./run.ts";
import { checkWebhookSettings, webhookSettings } from "./settings.ts";

await runService(
  {
    program: "webhook",
    describe: "Stamps AKSNodeClasses and NodeClaims with their hash as the API server admits them.",
    settings: webhookSettings,
    check: checkWebhookSettings,
    run: runWebhook,
  },
  process,
);
