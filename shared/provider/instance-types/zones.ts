import { NO_ZONE } from "../../api/requirements.ts";

/** The zone label of a VM in Azure's zone `armZone`, such as "2", or in none. */
export const zoneLabel = (region: string, armZone: string | undefined): string =>
  armZone ? `${region.toLowerCase()}-${armZone}` : NO_ZONE;

/** The `zones` of a VM that has this zone label. */
export const armZones = (zone: string): string[] => (zone === NO_ZONE ? [] : [zone.slice(zone.lastIndexOf("-") + 1)]);
