// One spec on each side of every validation rule. `refusal` is part of our message; a case without one is valid.
import { vectorSpec } from "./hash-vectors.ts";
import { nodeClaim, nodeClass, nodePool, requirement } from "./objects.ts";

const classWith = (spec, refusal) => ({ object: nodeClass("case", spec), refusal });
const poolWith = (spec, refusal) => ({ object: nodePool("case", "default", spec), refusal });
const sysctls = (values, refusal) => classWith({ linuxOSConfig: { sysctls: values } }, refusal);
const ports = (range, refusal) => sysctls({ netIPv4IPLocalPortRange: range }, refusal);
const budget = (fields, refusal) => poolWith({ disruption: { consolidateAfter: "0s", budgets: [fields] } }, refusal);

const zone = (name, forwardDestination, more = {}) => ({
  ...vectorSpec("whole/every-field").localDNS.kubeDNSOverrides[0],
  ...{ zone: name, forwardDestination, protocol: "PreferUDP", serveStale: "Immediate" },
  ...more,
});
const [ROOT, CLUSTER] = [zone(".", "VnetDNS"), zone("cluster.local", "ClusterCoreDNS")];
const zones = (list, overrides, refusal) =>
  classWith(
    {
      localDNS: {
        mode: "Required",
        vnetDNSOverrides: [ROOT, CLUSTER],
        kubeDNSOverrides: [ROOT, CLUSTER],
        [list]: overrides,
      },
    },
    refusal,
  );

const fips = (imageFamily, trustedLaunch, refusal) =>
  classWith({ fipsMode: "FIPS", imageFamily, security: { trustedLaunch } }, refusal);

const subnet = (group, refusal) =>
  classWith(
    {
      vnetSubnetID: `/SUBSCRIPTIONS/s/resourcegroups/${group}/providers/microsoft.network/virtualNetworks/v/subnets/n`,
    },
    refusal,
  );

const requiring = (each, refusal) => [
  poolWith({ template: { spec: { requirements: [each] } } }, refusal),
  { object: nodeClaim("case", "default", { requirements: [each] }), refusal },
];
const labelled = (key, refusal) => poolWith({ template: { metadata: { labels: { [key]: "a" } } } }, refusal);
const keyed = (key, refusal) => [labelled(key, refusal), ...requiring(requirement(key, "a"), refusal)];
const compared = (values, refusal) =>
  ["Gt", "Gte", "Lt", "Lte"].flatMap((operator) => requiring({ key: "a", operator, values }, refusal));

export const RULE_CASES = [
  fips("Ubuntu", undefined),
  fips("AzureLinux", { vtpm: false, secureBoot: false }),
  fips("Ubuntu2404", undefined, "no FIPS image"),
  fips("Ubuntu2204", {}, "needs security.trustedLaunch"),
  fips("Ubuntu2204", { vtpm: false }, "needs security.trustedLaunch"),
  fips("Ubuntu2204", { vtpm: true }),
  fips("Ubuntu2204", { vtpm: false, secureBoot: true }),
  fips(undefined, { secureBoot: true }),
  fips("AzureLinux", { secureBoot: true }, "needs the image family"),
  classWith({ fipsMode: "Disabled", imageFamily: "Ubuntu2404", security: { trustedLaunch: { vtpm: true } } }),
  classWith({ linuxOSConfig: { swapFileSize: "1Gi" } }, "failSwapOn"),
  classWith({ linuxOSConfig: { swapFileSize: "1Gi" }, kubelet: {} }, "failSwapOn"),
  classWith({ linuxOSConfig: { swapFileSize: "1Gi" }, kubelet: { failSwapOn: true } }, "failSwapOn"),
  classWith({ linuxOSConfig: { swapFileSize: "1Gi" }, kubelet: { failSwapOn: false } }),
  classWith({ kubelet: { imageGCHighThresholdPercent: 0 } }),
  classWith({ kubelet: { imageGCLowThresholdPercent: 100 } }),
  classWith({ kubelet: { imageGCHighThresholdPercent: 51, imageGCLowThresholdPercent: 50 } }),
  classWith({ kubelet: { imageGCHighThresholdPercent: 50, imageGCLowThresholdPercent: 50 } }, "must be above"),
  subnet("My_(group).1"),
  subnet("g".repeat(90)),
  subnet("g".repeat(91), "subnet's resource ID"),
  subnet("group.", "subnet's resource ID"),

  classWith({ tags: { ["é".repeat(512)]: "😀".repeat(256), "a/b c": "<%>" } }),
  classWith({ tags: { ["k".repeat(513)]: "v" } }, "at most 512"),
  classWith({ tags: { k: "v".repeat(257) } }, "at most 256"),
  ...[..."<>%&?\\"].map((character) => classWith({ tags: { [`a${character}b`]: "v" } }, "must not contain")),

  ...[
    ["netCoreRmemDefault", "netCoreRmemMax", 300_000],
    ["netCoreWmemDefault", "netCoreWmemMax", 300_000],
    ["netIPv4NeighDefaultGcThresh1", "netIPv4NeighDefaultGcThresh2", 2000],
    ["netIPv4NeighDefaultGcThresh2", "netIPv4NeighDefaultGcThresh3", 2000],
  ].flatMap(([lower, upper, value]) => [
    sysctls({ [lower]: value, [upper]: value }),
    sysctls({ [lower]: value + 1, [upper]: value }, `${lower} must not be above ${upper}`),
  ]),
  ports("1024 32768"),
  ports("60999 65535"),
  ports("040000 40000"),
  ports("1023 40000", "must start at"),
  ports("61000 65535", "must start at"),
  ports("2000 32767", "must end at"),
  ports("2000 65536", "must end at"),
  ports(`2000 ${"9".repeat(30)}`, "must end at"),
  ports("50000 40000", "before it starts"),
  ports("2000  40000", "two ports"),

  ...["vnetDNSOverrides", "kubeDNSOverrides"].flatMap((list) => [
    zones(list, [ROOT, CLUSTER, zone("example.com.", "VnetDNS"), zone("svc.cluster.local", "ClusterCoreDNS")]),
    zones(list, [ROOT], "are required"),
    zones(list, [CLUSTER], "are required"),
    zones(list, [ROOT, CLUSTER, ROOT], "must not repeat a zone"),
    zones(list, [ROOT, CLUSTER, zone("a.cluster.local", "VnetDNS")], "only ClusterCoreDNS"),
    zones(list, [{ ...ROOT, serveStale: "Verify" }, CLUSTER]),
    zones(list, [{ ...ROOT, serveStale: "Verify", protocol: "ForceTCP" }, CLUSTER], "needs the protocol"),
    zones(list, [ROOT, CLUSTER, ...Array.from({ length: 98 }, (_, at) => zone(`z${at}`, "VnetDNS"))]),
    zones(list, [ROOT, CLUSTER, ...Array.from({ length: 99 }, (_, at) => zone(`z${at}`, "VnetDNS"))], "at most 100"),
  ]),
  zones("kubeDNSOverrides", [zone(".", "ClusterCoreDNS"), CLUSTER, zone("example.com", "ClusterCoreDNS")]),
  zones("vnetDNSOverrides", [zone(".", "ClusterCoreDNS"), CLUSTER], "only zones in cluster.local"),
  zones("vnetDNSOverrides", [ROOT, CLUSTER, zone("example.com", "ClusterCoreDNS")], "only zones in cluster.local"),

  ...["team", "karpenter.sh.example.com/a", "example.com/karpenter.sh", "kubernetes.io/arch"].flatMap((key) =>
    keyed(key),
  ),
  ...["karpenter.sh", "karpenter.azure.com", "kubernetes.azure.com"].flatMap((domain) =>
    [`${domain}/other`, `sub.${domain}/a`, `not${domain}/a`, domain].flatMap((key) => keyed(key, `domain ${domain}`)),
  ),
  ...["kubernetes.io/hostname", "agentpool", "storageprofile", "storagetier", "accelerator"].flatMap((key) =>
    keyed(key, `${key} is restricted`),
  ),
  { object: nodeClaim("case", "default", { requirements: [requirement("karpenter.sh/nodepool", "a")] }) },
  requiring(requirement("karpenter.sh/nodepool", "a"), "karpenter.sh/nodepool is restricted")[0],
  labelled("karpenter.sh/nodepool", "karpenter.sh/nodepool is restricted"),
  ...requiring(requirement("a"), "at least one value"),
  ...requiring({ key: "a", operator: "In" }, "at least one value"),
  ...requiring({ key: "a", operator: "NotIn" }),
  ...requiring(requirement("a", "not a label value!", "v".repeat(70))),
  ...requiring({ ...requirement("a", "x", "y"), minValues: 2 }),
  ...requiring({ ...requirement("a", "x", "y"), minValues: 3 }, "at least minValues"),
  ...requiring({ key: "a", operator: "Exists", minValues: 3 }),
  ...[["0"], ["+7"], ["-0"], ["9223372036854775807"]].flatMap((values) => compared(values)),
  ...[undefined, [], ["1", "2"], ["-1"], ["1.5"], [""], [" 1"], ["0x1"], ["9223372036854775808"]].flatMap((values) =>
    compared(values, "exactly one value"),
  ),

  poolWith({ replicas: 0, limits: {} }),
  poolWith({ replicas: 2, limits: { nodes: 3 } }),
  poolWith({ replicas: 2, limits: { cpu: 3 } }, "only nodes"),
  poolWith({ replicas: 2, limits: { nodes: 3, cpu: 3 } }, "only nodes"),
  poolWith({ replicas: 0, weight: 1 }, "cannot have a weight"),
  poolWith({ replicas: 2 ** 31 - 1 }),
  poolWith({ replicas: 2 ** 31 }, "at most 2147483647"),
  budget({}),
  budget({ schedule: "0 9 * * mon-fri", duration: "1h30m0s" }),
  budget({ schedule: "@daily", duration: "10m" }),
  budget({ schedule: "@daily" }, "both schedule and duration"),
  budget({ duration: "1h" }, "both schedule and duration"),
  budget({ schedule: "0 9 * *", duration: "1h" }, "five cron fields"),
  budget({ schedule: `${"* ".repeat(2000)}\n`, duration: "1h" }, "five cron fields"),
  budget({ reasons: ["Empty", "Empty"] }, "must not repeat"),
];
