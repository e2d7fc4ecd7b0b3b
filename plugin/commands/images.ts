import { defineGroup } from "../command.ts";
import list from "./images/list.ts";
import pin from "./images/pin.ts";
import refresh from "./images/refresh.ts";
import resolve from "./images/resolve.ts";
import status from "./images/status.ts";
import unpin from "./images/unpin.ts";

export default defineGroup({
  usage: "images",
  describe: "Resolve, list, pin and refresh node images",
  commands: [resolve, list, status, refresh, pin, unpin],
  examples: [
    ["images status", "Which versions the nodes run, and whether there is a newer one"],
    ["images pin default 202601.05.0", "Go back to a version that worked"],
  ],
});
