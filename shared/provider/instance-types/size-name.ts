export interface SizeName {
  /** One letter. */
  family: string;
  series: string;
  version: string;
  accelerator?: string;
  /** Fewer vCPUs can be used than the size is billed for, as in `M8-2ms`. */
  isConstrained: boolean;
}

const LONGEST_NAME = 100;
const STEM = /^([A-Z])([A-Z]{0,2})\d+(-\d+)?([a-zCNP]*)$/;

/** Reads a size's name without its tier, such as `NC24ads_A100_v4`. Markers that Azure adds later are let through. */
export function parseSizeName(size: string): SizeName | undefined {
  if (size.length > LONGEST_NAME) return undefined;
  const [stem = "", ...markers] = size.split("_");
  const [, family, subfamily, constrained, features] = STEM.exec(stem) ?? [];
  if (!family || !markers.every((marker) => /^[A-Za-z0-9]+$/.test(marker))) return undefined;
  const version = markers.find((marker) => /^[vV][1-9]$/.test(marker));
  return {
    family,
    series: `${family}${subfamily}${features}${version ? `_${version}` : ""}`,
    version: version?.slice(1) ?? "1",
    accelerator: markers.find((marker) => marker !== version && /^[A-Z]\d+$/.test(marker)),
    isConstrained: constrained !== undefined,
  };
}
