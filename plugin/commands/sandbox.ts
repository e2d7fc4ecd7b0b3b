import { defineGroup } from "../command.ts";
import azure from "./sandbox/azure.ts";
import down from "./sandbox/down.ts";
import restart from "./sandbox/restart.ts";
import status from "./sandbox/status.ts";
import stop from "./sandbox/stop.ts";
import up from "./sandbox/up.ts";

export default defineGroup({
  usage: "sandbox",
  describe: "Run a local cluster with a simulated Azure",
  examples: [
    ["sandbox up --dir /tmp/try && . /tmp/try/env", "Start one, and point this shell at it"],
    ["sandbox down --dir /tmp/try", "End it and remove its files"],
  ],
  commands: [up, down, status, stop, restart, azure],
});
