import { isTrue } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { MINUTE, SECOND } from "../../../shared/util/clock.ts";

export const namesOf = (objects): string[] => objects.map((object) => object.metadata?.name ?? object.name);
export const poolOf = (claim): string => claim.metadata.labels[Label.nodePool];
export const isWorking = (claim): boolean => isTrue(claim, "Initialized") && !isDeleting(claim);

/** Nodes and pods take a while to show that their zone is back. */
const RECOVERY_MS = MINUTE;

export const wasInLostZone = ({ lostZones }, vm: string, at: number): boolean =>
  lostZones.some(({ vms, from, until }) => vms.includes(vm) && at >= from - SECOND && at <= until + RECOVERY_MS);
