import { DURATION } from "./common.ts";
import { type Infer, int32, list, object, oneOf, type Rule, text } from "./schema.ts";

const ZONE_LABEL = "[A-Za-z0-9]([A-Za-z0-9_-]{0,61}[A-Za-z0-9])?";
const isClusterZone = (zone: string) => zone.endsWith("cluster.local");

const override = object("How the node's DNS cache treats one zone.", {
  required: {
    zone: text("A DNS zone, or . for all others.", {
      minLength: 1,
      maxLength: 254,
      pattern: { source: String.raw`^(\.|${ZONE_LABEL}(\.${ZONE_LABEL})*\.?)$`, meaning: "a DNS name, or ." },
    }),
    queryLogging: oneOf("Log records every query; Error only the failed ones.", ["Error", "Log"]),
    protocol: oneOf("How queries are forwarded.", ["PreferUDP", "ForceTCP"]),
    forwardDestination: oneOf("Where queries are forwarded.", ["ClusterCoreDNS", "VnetDNS"]),
    forwardPolicy: oneOf("How one of several servers is chosen.", ["Sequential", "RoundRobin", "Random"]),
    maxConcurrent: int32("The most queries that are forwarded at once.", 0),
    cacheDuration: text("The longest that an answer is cached.", { pattern: DURATION }),
    serveStaleDuration: text("How long an expired answer may still be served.", { pattern: DURATION }),
    serveStale: oneOf("Whether an expired answer is served after asking again, at once, or never.", [
      "Verify",
      "Immediate",
      "Disable",
    ]),
  },
  rules: [
    {
      message: "only ClusterCoreDNS can answer for cluster.local",
      cel: "!self.zone.endsWith('cluster.local') || self.forwardDestination != 'VnetDNS'",
      holds: ({ zone, forwardDestination }) => !isClusterZone(zone) || forwardDestination !== "VnetDNS",
    },
    {
      message: "serveStale Verify needs the protocol PreferUDP",
      cel: "self.serveStale != 'Verify' || self.protocol != 'ForceTCP'",
      holds: ({ serveStale, protocol }) => serveStale !== "Verify" || protocol !== "ForceTCP",
    },
  ],
});
type Override = Infer<typeof override>;

const hasBasicZones: Rule<Override[]> = {
  message: "the zones . and cluster.local are required",
  cel: "self.exists(o, o.zone == '.') && self.exists(o, o.zone == 'cluster.local')",
  holds: (all) => all.some(({ zone }) => zone === ".") && all.some(({ zone }) => zone === "cluster.local"),
};

const keepsOtherZonesOffCoreDns: Rule<Override[]> = {
  message: "only zones in cluster.local can be forwarded to ClusterCoreDNS",
  cel: "self.all(o, o.forwardDestination != 'ClusterCoreDNS' || o.zone.endsWith('cluster.local'))",
  holds: (all) =>
    all.every(({ zone, forwardDestination }) => forwardDestination !== "ClusterCoreDNS" || isClusterZone(zone)),
};

const overrides = (description: string, rules: Rule<Override[]>[]) =>
  list(description, override, { maxItems: 100, merge: { key: "zone" }, rules });

export const localDNS = object("A DNS cache on each node.", {
  required: {
    mode: oneOf("Preferred turns it on where the cluster supports it.", ["Preferred", "Required", "Disabled"]),
    vnetDNSOverrides: overrides("For the kubelet, and pods with dnsPolicy Default.", [
      hasBasicZones,
      keepsOtherZonesOffCoreDns,
    ]),
    kubeDNSOverrides: overrides("For pods with dnsPolicy ClusterFirst.", [hasBasicZones]),
  },
});
