// Lanes run side by side. Within one, a fault is over before the next begins.
import { MINUTE, SECOND } from "../../../shared/util/clock.ts";
import { CREDENTIAL_FAULTS } from "./credentials.ts";
import { MACHINE_FAULTS } from "./machines.ts";
import { OUTAGES } from "./outages.ts";
import { CONTROL_PLANE_FAULTS, CONTROLLER_FAULTS, ETCD_FAULTS, NETWORK_FAULTS, OBSERVER_FAULTS } from "./processes.ts";
import { REGION_FAULTS } from "./region.ts";
import { RESTORE_FAULTS } from "./restore.ts";

/** `turn` is the one of the stage's turns that the lane's faults must wait for. */
const SHORT = {
  controller: { faults: CONTROLLER_FAULTS, longestRestMs: 25 * SECOND, turn: "controllers" },
  "control plane": { faults: CONTROL_PLANE_FAULTS, longestRestMs: 50 * SECOND, turn: "controlPlane" },
  network: { faults: NETWORK_FAULTS, longestRestMs: 25 * SECOND },
  credentials: { faults: CREDENTIAL_FAULTS, longestRestMs: 20 * SECOND },
  machines: { faults: MACHINE_FAULTS, longestRestMs: 12 * SECOND },
};

const LONG = {
  outages: { faults: OUTAGES, shortestRestMs: 1.5 * MINUTE, longestRestMs: 2 * MINUTE },
  region: { faults: REGION_FAULTS, shortestRestMs: 2 * MINUTE, longestRestMs: 3 * MINUTE },
  etcd: { faults: ETCD_FAULTS, shortestRestMs: MINUTE, longestRestMs: 4 * MINUTE, turn: "controlPlane" },
  restores: { faults: RESTORE_FAULTS, shortestRestMs: MINUTE, longestRestMs: 2 * MINUTE, turn: "controllers" },
};

const OBSERVER = { faults: OBSERVER_FAULTS, longestRestMs: 2 * MINUTE, turn: "controllers" };

export const lanesFor = ({ isShort, withObserver }) => ({
  ...SHORT,
  ...(!isShort && LONG),
  ...(withObserver && { observer: OBSERVER }),
});
