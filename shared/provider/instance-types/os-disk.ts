import { GB, GIB, MIB } from "../../util/units.ts";
import type { Capabilities } from "./sku.ts";

export type Placement = "NvmeDisk" | "CacheDisk" | "ResourceDisk";

/** The local disks of a size that supports ephemeral OS disks, fastest first. */
export type LocalDisks = { placement: Placement; bytes: number; holdsOsDisk: boolean }[];

export function localDisksOf(has: Capabilities): LocalDisks {
  if (!has.flag("EphemeralOSDiskSupported")) return [];
  const listed = has.list("SupportedEphemeralOSDiskPlacements");
  // The list is younger than the other two placements.
  const supported = listed.length > 0 ? listed : ["CacheDisk", "ResourceDisk"];
  const disks: [Placement, number][] = [
    ["NvmeDisk", supported.includes("NvmeDisk") ? has.number("NvmeDiskSizeInMiB") * MIB : 0],
    ["CacheDisk", has.number("CachedDiskBytes")],
    ["ResourceDisk", has.number("MaxResourceVolumeMB") * MIB],
  ];
  return disks
    .filter(([, bytes]) => bytes > 0)
    .map(([placement, bytes]) => ({ placement, bytes, holdsOsDisk: supported.includes(placement) }));
}

/** For the label only, which pools select on and so must stay upstream's: the first disk, in decimal GB. */
export const advertisedEphemeralGB = ([first]: LocalDisks): number => Math.floor((first?.bytes ?? 0) / GB);

const LARGEST_EPHEMERAL_GIB = 2040;

/** Undefined means a managed disk. Azure reads `diskSizeGB` as GiB, and Trusted Launch keeps its state in one more. */
export function ephemeralPlacement(disks: LocalDisks, sizeGB: number, isTrusted: boolean): Placement | undefined {
  if (sizeGB > LARGEST_EPHEMERAL_GIB) return undefined;
  const needed = (sizeGB + (isTrusted ? 1 : 0)) * GIB;
  return disks.find(({ bytes, holdsOsDisk }) => holdsOsDisk && bytes >= needed)?.placement;
}
