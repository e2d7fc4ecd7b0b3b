import { defaulted, flag, int32, integer, list, object, oneOf, type Pattern, text } from "./schema.ts";

export const BYTE_SIZE: Pattern = {
  source: "^[0-9]+[KMGTPE]i?$",
  meaning: "a whole number with a unit, such as 50Mi or 2G",
};

export const kubelet = object("Kubelet settings. Even an empty block gains defaults, and so changes the hash.", {
  optional: {
    cpuManagerPolicy: defaulted(oneOf("static gives Guaranteed pods cores of their own.", ["none", "static"]), "none"),
    cpuCFSQuota: defaulted(flag("Whether containers' CPU limits are enforced."), true),
    cpuCFSQuotaPeriod: defaulted(text("The period over which CPU limits are enforced."), "100ms"),
    imageGCHighThresholdPercent: int32("The disk usage at which unused images start to be deleted.", 0, 100),
    imageGCLowThresholdPercent: int32("The disk usage at which deleting images stops.", 0, 100),
    topologyManagerPolicy: defaulted(
      oneOf("How strictly a pod's resources are kept on one NUMA node.", [
        "restricted",
        "best-effort",
        "none",
        "single-numa-node",
      ]),
      "none",
    ),
    allowedUnsafeSysctls: list("Unsafe sysctls that pods may set.", text("A name, or a prefix and *.")),
    containerLogMaxSize: defaulted(
      text("The size at which a container's log is rotated.", { pattern: BYTE_SIZE }),
      "50Mi",
    ),
    containerLogMaxFiles: defaulted(int32("How many log files a container keeps.", 2), 5),
    podPidsLimit: integer<number | bigint>("The most processes in one pod; -1 for no limit.", { format: "int64" }),
    failSwapOn: flag("Whether the kubelet refuses to start on a machine with swap."),
  },
  rules: [
    {
      message: "imageGCHighThresholdPercent must be above imageGCLowThresholdPercent",
      cel: "!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent",
      holds: ({ imageGCHighThresholdPercent: high = Infinity, imageGCLowThresholdPercent: low = -1 }) => high > low,
    },
  ],
});
