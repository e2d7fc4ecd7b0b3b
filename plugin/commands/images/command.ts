import { defineGroup } from "../../cli/command.ts";
import list from "./list.ts";
import pin from "./pin.ts";
import refresh from "./refresh.ts";
import resolve from "./resolve.ts";
import status from "./status.ts";
import unpin from "./unpin.ts";

export default defineGroup({
  usage: "images",
  describe: "Resolve, list, pin and refresh node images",
  commands: [resolve, list, status, refresh, pin, unpin],
  examples: [
    ["images status", "Which versions the nodes run, and whether there is a newer one"],
    ["images pin default 202601.05.0", "Go back to a version that worked"],
  ],
});
