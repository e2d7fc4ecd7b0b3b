/** The built-in VM sizes. They are named and shaped like Azure's, but the figures and prices are our own. */

interface Series {
  /** `#` stands for the number of vCPUs. */
  size: string;
  family: string;
  vCPUs: number[];
  /** This and the next four are for each vCPU. */
  memoryGiB: number;
  dollars: number;
  tempGiB?: number;
  cacheGiB?: number;
  nvmeGiB?: number;
  vCPUsPerGpu?: number;
  generations?: string;
  zones?: string[];
  /** The zones that the subscription may not use, or the whole region. */
  restricted?: string[] | "region";
  /** Capabilities that differ from the usual. */
  differs?: Record<string, string>;
}

const ARM = { generations: "V2", differs: { CpuArchitectureType: "Arm64", TrustedLaunchDisabled: "True" } };
const OLD = { PremiumIO: "False", EncryptionAtHostSupported: "False", EphemeralOSDiskSupported: "False" };
const BURSTABLE = { differs: { LowPriorityCapable: "False", AcceleratedNetworkingEnabled: "False" } };

// biome-ignore format: a table
const SERIES: Series[] = [
  { size: "B#s", family: "BS", vCPUs: [1], memoryGiB: 1, dollars: 0.011, tempGiB: 4, ...BURSTABLE },
  { size: "B#ms", family: "BS", vCPUs: [4, 8], memoryGiB: 4, dollars: 0.05, tempGiB: 8, ...BURSTABLE },
  { size: "D#_v3", family: "Dv3", vCPUs: [2, 4], memoryGiB: 4, dollars: 0.053, tempGiB: 25, generations: "V1", differs: OLD },
  { size: "D#s_v3", family: "DSv3", vCPUs: [2, 4, 8, 16], memoryGiB: 4, dollars: 0.052, tempGiB: 8, cacheGiB: 25 },
  { size: "D#s_v5", family: "DSv5", vCPUs: [2, 4, 8, 16, 32, 64], memoryGiB: 4, dollars: 0.048 },
  { size: "D#as_v5", family: "DASv5", vCPUs: [2, 4, 8, 16, 32, 64], memoryGiB: 4, dollars: 0.043 },
  { size: "D#ds_v5", family: "DDSv5", vCPUs: [2, 4, 8, 16], memoryGiB: 4, dollars: 0.057, tempGiB: 37.5 },
  { size: "D#ds_v6", family: "Ddsv6", vCPUs: [2, 4, 8], memoryGiB: 4, dollars: 0.062, nvmeGiB: 55, generations: "V2" },
  { size: "D#ps_v5", family: "DPSv5", vCPUs: [2, 4, 8], memoryGiB: 4, dollars: 0.044, ...ARM },
  { size: "D#pds_v5", family: "DPDSv5", vCPUs: [4, 16], memoryGiB: 4, dollars: 0.046, tempGiB: 37.5, ...ARM },
  { size: "E#s_v5", family: "ESv5", vCPUs: [2, 4, 8, 16, 32], memoryGiB: 8, dollars: 0.063 },
  { size: "E#-2s_v5", family: "ESv5", vCPUs: [8], memoryGiB: 8, dollars: 0.063, differs: { vCPUsAvailable: "2" } },
  { size: "F#s_v2", family: "FSv2", vCPUs: [2, 4, 8, 16], memoryGiB: 2, dollars: 0.045, tempGiB: 8, cacheGiB: 16 },
  { size: "L#s_v3", family: "LSv3", vCPUs: [8], memoryGiB: 8, dollars: 0.087, tempGiB: 10, restricted: ["2", "3"] },
  { size: "M#s", family: "MS", vCPUs: [64], memoryGiB: 16, dollars: 0.104, tempGiB: 32, restricted: "region" },
  { size: "DC#s_v3", family: "DCSv3", vCPUs: [2], memoryGiB: 8, dollars: 0.096, generations: "V2" },
  { size: "NC#as_T4_v3", family: "NCASv3_T4", vCPUs: [4, 8, 16], memoryGiB: 7, dollars: 0.12, tempGiB: 44, vCPUsPerGpu: 16 },
  { size: "NC#ads_A100_v4", family: "NCADSA100v4", vCPUs: [24, 48], memoryGiB: 9, dollars: 0.153, cacheGiB: 10, vCPUsPerGpu: 24, generations: "V2", zones: ["1", "3"] },
  { size: "NV#ads_A10_v5", family: "NVADSA10v5", vCPUs: [6], memoryGiB: 9, dollars: 0.076, tempGiB: 30, vCPUsPerGpu: 36, zones: [] },
  { size: "NV#ads_V710_v5", family: "NVadsV710v5", vCPUs: [4], memoryGiB: 4, dollars: 0.09, vCPUsPerGpu: 24, generations: "V2" },
];

const SIZES = SERIES.flatMap((series) =>
  series.vCPUs.map((vCPUs) => ({ series, vCPUs, size: series.size.replace("#", `${vCPUs}`) })),
);

function capabilitiesOf(series: Series, vCPUs: number): Record<string, string | number> {
  const { tempGiB = 0, cacheGiB = 0, nvmeGiB = 0, vCPUsPerGpu } = series;
  const placements = [tempGiB && "ResourceDisk", cacheGiB && "CacheDisk", nvmeGiB && "NvmeDisk"].filter(Boolean);
  return {
    vCPUs,
    vCPUsAvailable: vCPUs,
    MemoryGB: series.memoryGiB * vCPUs,
    MaxDataDiskCount: Math.min(2 * vCPUs, 32),
    CpuArchitectureType: "x64",
    HyperVGenerations: series.generations ?? "V1,V2",
    PremiumIO: "True",
    LowPriorityCapable: "True",
    AcceleratedNetworkingEnabled: "True",
    EncryptionAtHostSupported: "True",
    EphemeralOSDiskSupported: placements.length > 0 ? "True" : "False",
    MaxResourceVolumeMB: tempGiB * vCPUs * 1024,
    ...(placements.length > 0 && { SupportedEphemeralOSDiskPlacements: placements.join(",") }),
    ...(cacheGiB && { CachedDiskBytes: cacheGiB * vCPUs * 2 ** 30 }),
    ...(nvmeGiB && { NvmeDiskSizeInMiB: nvmeGiB * vCPUs * 1024, DiskControllerTypes: "NVMe" }),
    ...(vCPUsPerGpu && { GPUs: Math.ceil(vCPUs / vCPUsPerGpu) }),
    ...series.differs,
  };
}

function restrictionsOf({ restricted }: Series, region: string): object[] {
  if (!restricted) return [];
  const [type, zones] = restricted === "region" ? ["Location"] : ["Zone", restricted];
  const restrictionInfo = { locations: [region], zones };
  return [{ type, values: [region], restrictionInfo, reasonCode: "NotAvailableForSubscription" }];
}

/** As a Resource SKUs reply. Ultra SSD is offered with the `s_v5` sizes, in zones 1 and 2. */
export function builtInSkus(region: string) {
  const ultraSsd = { Name: ["2", "1"], capabilities: [{ name: "UltraSSDAvailable", value: "True" }] };
  const sizes = SIZES.map(({ series, vCPUs, size }) => ({
    resourceType: "virtualMachines",
    name: `Standard_${size}`,
    tier: "Standard",
    size,
    family: `standard${series.family}Family`,
    locations: [region],
    locationInfo: [
      {
        location: region,
        zones: series.zones ?? ["2", "3", "1"],
        zoneDetails: /^[DE]#s_v5/.test(series.size) ? [ultraSsd] : [],
      },
    ],
    capabilities: Object.entries(capabilitiesOf(series, vCPUs)).map(([name, value]) => ({ name, value: `${value}` })),
    restrictions: restrictionsOf(series, region),
  }));
  const other = (resourceType: string, name: string) => ({ resourceType, name, locations: [region], restrictions: [] });
  return { value: [other("availabilitySets", "Aligned"), ...sizes, other("disks", "Premium_LRS")] };
}

/** As a Retail Prices reply, with the Windows, Low Priority and dev/test rows that a reader must pass over. */
export function builtInPrices(region: string) {
  const Items = SIZES.flatMap(({ series, vCPUs, size }) => {
    const row = (share: number, { meter = "", product = "", type = "Consumption" } = {}) => {
      const price = Number((series.dollars * vCPUs * share).toFixed(6));
      const name = size.replaceAll("_", " ") + meter;
      return {
        currencyCode: "USD",
        retailPrice: price,
        unitPrice: price,
        armRegionName: region,
        effectiveStartDate: "2024-01-01T00:00:00Z",
        meterName: name,
        skuName: name,
        productName: `Virtual Machines ${series.family} Series${product}`,
        serviceName: "Virtual Machines",
        serviceFamily: "Compute",
        unitOfMeasure: "1 Hour",
        type,
        armSkuName: `Standard_${size}`,
      };
    };
    const spot = series.differs?.LowPriorityCapable === "False" ? [] : [row(0.2, { meter: " Spot" })];
    const decoys = [row(0.1, { meter: " Low Priority" }), row(0.9, { type: "DevTestConsumption" })];
    return [row(1.9, { product: " Windows" }), row(1), ...spot, ...decoys];
  });
  return { Items };
}
