export const GPU_DRIVER_TYPES = ["cuda", "cuda-lts", "grid", "grid-v20"] as const;
export type GpuDriverType = (typeof GPU_DRIVER_TYPES)[number];

export interface GpuSupport {
  vendor: "nvidia" | "amd";
  /** The oldest Azure Linux that has a driver. Ubuntu always has one. */
  sinceAzureLinux?: 2 | 3;
  /** AKS installs none for AMD. */
  driver?: GpuDriverType;
}

const sizes = (...patterns: string[]) => new RegExp(`^standard_(${patterns.join("|")})(_promo)?$`, "i");

const GPU_SIZES: [RegExp, GpuSupport][] = [
  [
    sizes("nc(4|8|16|64)as_t4_v3", "nc(6s|12s|24s|24rs)_v3", "nd40rs_v2", "nd40s_v3"),
    { vendor: "nvidia", sinceAzureLinux: 2, driver: "cuda-lts" },
  ],
  [
    sizes("nc(8|16|32)ads_a10_v4", "nv(6|12|18|36|72)ads_a10_v5", "nv36adms_a10_v5"),
    { vendor: "nvidia", sinceAzureLinux: 3, driver: "grid" },
  ],
  [
    sizes(
      "nc(24|48|96)ads_a100_v4",
      "nc(40ads|80adis)_h100_v5",
      "nd96(asr|ams)_v4",
      "nd(112|120)(asr|amsr)_a100_v4",
      "nd96amsr?f?_a100_v4",
      "nd96ams_a100_flex_v4",
      "nd96isr?f?_h[12]00_v5",
      "nd96is_(noib|flex)_h100_v5",
    ),
    { vendor: "nvidia", sinceAzureLinux: 3, driver: "cuda-lts" },
  ],
  [sizes("nc(6|12|24|24r)"), { vendor: "nvidia", driver: "cuda" }],
  [
    sizes(
      "nc(6s|12s|24s|24rs)_v2",
      "nd(6s|12s|24s|24rs)",
      "nv(6|12|24|24r)",
      "nv(12|24|48)s_v3",
      "nd128isr_(ndr_gb200|gb300)_v6",
    ),
    { vendor: "nvidia", driver: "cuda-lts" },
  ],
  [
    sizes("nc(36|72|144|288)l?ds_xl_rtxpro6000bse_v6", "nc24lds_xl_rtxpro6000bse_v6"),
    { vendor: "nvidia", driver: "grid-v20" },
  ],
  [sizes("nv(4|8|12|24)ads_v710_v5", "nv28adms_v710_v5", "nd96isr?_mi300x_v5"), { vendor: "amd" }],
];

/** Undefined for a size whose GPU, if it has one, AKS does not support. */
export const gpuSupportOf = (sizeName: string): GpuSupport | undefined =>
  GPU_SIZES.find(([pattern]) => pattern.test(sizeName))?.[1];

// As AKS's own bootstrapping has them: the eight-GPU boards with an NVSwitch. On other sizes the service fails to start.
const WITH_FABRIC_MANAGER = sizes(
  "nd96(asr|ams)_v4",
  "nd(112|120)(asr|amsr)_a100_v4",
  "nd96amsr?_a100_v4",
  "nd96isr?_h100_v5",
  "nd96is(r|rf)?_h200_v5",
);

/** Without NVIDIA's fabric manager, CUDA does not start on these sizes. */
export const needsFabricManager = (sizeName: string): boolean => WITH_FABRIC_MANAGER.test(sizeName);
