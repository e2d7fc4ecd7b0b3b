import { defineGroup } from "../../cli/command.ts";
import azure from "./azure.ts";
import down from "./down.ts";
import restart from "./restart.ts";
import status from "./status.ts";
import stop from "./stop.ts";
import up from "./up.ts";

export default defineGroup({
  usage: "sandbox",
  describe: "Run a local cluster with a simulated Azure",
  examples: [
    ["sandbox up --dir /tmp/try && . /tmp/try/env", "Start one, and point this shell at it"],
    ["sandbox down --dir /tmp/try", "End it and remove its files"],
  ],
  commands: [up, down, status, stop, restart, azure],
});
