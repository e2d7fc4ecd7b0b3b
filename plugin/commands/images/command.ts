import { defineGroup } from "../../cli/command.ts";
import list from "./list.ts";
import pin from "./pin.ts";
import promote from "./promote.ts";
import refresh from "./refresh.ts";
import resolve from "./resolve.ts";
import rollback from "./rollback.ts";
import status from "./status.ts";
import unpin from "./unpin.ts";

export default defineGroup({
  usage: "images",
  describe: "Resolve, stage, pin and roll back node images",
  commands: [resolve, list, status, refresh, promote, rollback, pin, unpin],
  examples: [
    ["images status", "Which versions the nodes run, and whether there is a newer one"],
    ["images pin default 202601.05.0", "Go back to a version that worked"],
  ],
});
