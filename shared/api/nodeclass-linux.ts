import { BYTE_SIZE } from "./nodeclass-kubelet.ts";
import { flag, int32, object, oneOf, type Rule, text } from "./schema.ts";

const sysctl = (name: string, minimum: number, maximum: number) => int32(`Sets ${name}.`, minimum, maximum);

const notAbove = <Name extends string>(lower: Name, upper: Name): Rule<Partial<Record<Name, number>>> => ({
  message: `${lower} must not be above ${upper}`,
  cel: `!has(self.${lower}) || !has(self.${upper}) || self.${lower} <= self.${upper}`,
  holds: (values) => (values[lower] ?? -Infinity) <= (values[upper] ?? Infinity),
});

const FIRST_PORT = "int(self.netIPv4IPLocalPortRange.split(' ')[0])";
const LAST_PORT = "int(self.netIPv4IPLocalPortRange.split(' ')[1])";

const portRule = (
  message: string,
  cel: string,
  holds: (first: number, last: number) => boolean,
): Rule<{ netIPv4IPLocalPortRange?: string }> => ({
  message: `netIPv4IPLocalPortRange ${message}`,
  cel: `!has(self.netIPv4IPLocalPortRange) || (${cel})`,
  holds: ({ netIPv4IPLocalPortRange: range }) => {
    const [first, last] = range?.split(" ") ?? [];
    return range === undefined || holds(Number(first), Number(last));
  },
});

const sysctls = object("Kernel parameters.", {
  optional: {
    fsAioMaxNr: sysctl("fs.aio-max-nr", 65_536, 6_553_500),
    fsFileMax: sysctl("fs.file-max", 8192, 12_000_500),
    fsInotifyMaxUserWatches: sysctl("fs.inotify.max_user_watches", 781_250, 2_097_152),
    fsNrOpen: sysctl("fs.nr_open", 8192, 20_000_500),
    kernelThreadsMax: sysctl("kernel.threads-max", 20, 513_785),
    netCoreNetdevMaxBacklog: sysctl("net.core.netdev_max_backlog", 1000, 3_240_000),
    netCoreOptmemMax: sysctl("net.core.optmem_max", 20_480, 4_194_304),
    netCoreRmemDefault: sysctl("net.core.rmem_default", 212_992, 134_217_728),
    netCoreRmemMax: sysctl("net.core.rmem_max", 212_992, 134_217_728),
    netCoreSomaxconn: sysctl("net.core.somaxconn", 4096, 3_240_000),
    netCoreWmemDefault: sysctl("net.core.wmem_default", 212_992, 134_217_728),
    netCoreWmemMax: sysctl("net.core.wmem_max", 212_992, 134_217_728),
    netIPv4IPLocalPortRange: text("Sets net.ipv4.ip_local_port_range.", {
      pattern: { source: "^[0-9]+ [0-9]+$", meaning: 'two ports and a space between them, such as "32768 60999"' },
    }),
    netIPv4NeighDefaultGcThresh1: sysctl("net.ipv4.neigh.default.gc_thresh1", 128, 80_000),
    netIPv4NeighDefaultGcThresh2: sysctl("net.ipv4.neigh.default.gc_thresh2", 512, 90_000),
    netIPv4NeighDefaultGcThresh3: sysctl("net.ipv4.neigh.default.gc_thresh3", 1024, 100_000),
    netIPv4TCPFinTimeout: sysctl("net.ipv4.tcp_fin_timeout", 5, 120),
    netIPv4TCPKeepaliveIntvl: sysctl("net.ipv4.tcp_keepalive_intvl", 10, 90),
    netIPv4TCPKeepaliveProbes: sysctl("net.ipv4.tcp_keepalive_probes", 1, 15),
    netIPv4TCPKeepaliveTime: sysctl("net.ipv4.tcp_keepalive_time", 30, 432_000),
    netIPv4TCPMaxSynBacklog: sysctl("net.ipv4.tcp_max_syn_backlog", 128, 3_240_000),
    netIPv4TCPMaxTwBuckets: sysctl("net.ipv4.tcp_max_tw_buckets", 8000, 1_440_000),
    netIPv4TCPTwReuse: flag("Sets net.ipv4.tcp_tw_reuse."),
    netNetfilterNfConntrackBuckets: sysctl("net.netfilter.nf_conntrack_buckets", 65_536, 524_288),
    netNetfilterNfConntrackMax: sysctl("net.netfilter.nf_conntrack_max", 131_072, 2_097_152),
    vmMaxMapCount: sysctl("vm.max_map_count", 65_530, 262_144),
    vmSwappiness: sysctl("vm.swappiness", 0, 100),
    vmVfsCachePressure: sysctl("vm.vfs_cache_pressure", 0, 100),
  },
  rules: [
    notAbove("netCoreRmemDefault", "netCoreRmemMax"),
    notAbove("netCoreWmemDefault", "netCoreWmemMax"),
    notAbove("netIPv4NeighDefaultGcThresh1", "netIPv4NeighDefaultGcThresh2"),
    notAbove("netIPv4NeighDefaultGcThresh2", "netIPv4NeighDefaultGcThresh3"),
    portRule(
      "must start at a port from 1024 to 60999",
      `${FIRST_PORT} >= 1024 && ${FIRST_PORT} <= 60999`,
      (first) => first >= 1024 && first <= 60_999,
    ),
    portRule(
      "must end at a port from 32768 to 65535",
      `${LAST_PORT} >= 32768 && ${LAST_PORT} <= 65535`,
      (_, last) => last >= 32_768 && last <= 65_535,
    ),
    portRule("must not end before it starts", `${FIRST_PORT} <= ${LAST_PORT}`, (first, last) => first <= last),
  ],
});

export const linuxOSConfig = object("Settings of the operating system.", {
  optional: {
    swapFileSize: text("The size of a swap file. It needs kubelet.failSwapOn: false.", { pattern: BYTE_SIZE }),
    sysctls,
    transparentHugePageDefrag: oneOf("When the kernel compacts memory to make huge pages.", [
      "always",
      "defer",
      "defer+madvise",
      "madvise",
      "never",
    ]),
    transparentHugePageEnabled: oneOf("When the kernel uses huge pages.", ["always", "madvise", "never"]),
  },
});
