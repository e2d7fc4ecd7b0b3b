import { LABEL_VALUE, QUALIFIED_NAME } from "./common.ts";
import { Label } from "./names.ts";
import { type Infer, integer, isInt64, list, map, object, oneOf, type Rule, text } from "./schema.ts";

/** Domains that belong to Karpenter or AKS, with the only names in each that users may use. */
const RESERVED_DOMAINS = {
  "karpenter.sh": ["capacity-type", "nodepool"],
  "karpenter.azure.com": [
    "aksnodeclass",
    "placement-scope",
    "sku-cpu",
    "sku-family",
    "sku-gpu-count",
    "sku-gpu-manufacturer",
    "sku-gpu-name",
    "sku-memory",
    "sku-name",
    "sku-networking-accelerated",
    "sku-series",
    "sku-storage-ephemeralos-maxsize",
    "sku-storage-premium-capable",
    "sku-storage-ultra-ssd",
    "sku-version",
  ],
  "kubernetes.azure.com": [
    "cluster",
    "ebpf-dataplane",
    "ebpf-host-routing",
    "fips_enabled",
    "hostedvm",
    "mode",
    "network-policy",
    "os-sku",
    "priority",
    "scalesetpriority",
    "sku-cpu",
    "sku-memory",
  ],
};
const RESERVED_KEYS = ["kubernetes.io/hostname", "accelerator", "agentpool", "storageprofile", "storagetier"];

/** A pool labels its claims with its own name, so its template may not. */
const RESERVED_IN_POOLS = [...RESERVED_KEYS, Label.nodePool];

const celList = (values: string[]) => `[${values.map((value) => `'${value}'`).join(", ")}]`;

/** Rules on one label key, which the CEL calls `variable`. */
function keyRules(variable: string, reservedKeys: string[]): Required<Rule<string>>[] {
  const domainRules = Object.entries(RESERVED_DOMAINS).map(([domain, names]) => {
    const allowed = names.map((name) => `${domain}/${name}`);
    return {
      message: `the label domain ${domain} is restricted to its well-known labels`,
      cel: `!${variable}.find('^[^/]+').endsWith('${domain}') || ${variable} in ${celList(allowed)}`,
      holds: (key: string) => !key.split("/", 1)[0]?.endsWith(domain) || allowed.includes(key),
    };
  });
  const reservedRules = reservedKeys.map((reserved) => ({
    message: `the label ${reserved} is restricted`,
    cel: `${variable} != '${reserved}'`,
    holds: (key: string) => key !== reserved,
  }));
  return [...domainRules, ...reservedRules];
}

export const templateLabels = map(
  "Labels for the pool's claims and nodes.",
  text("The label's value.", { maxLength: 63, pattern: LABEL_VALUE }),
  {
    maxProperties: 100,
    merge: "atomic",
    rules: keyRules("key", RESERVED_IN_POOLS).map(({ message, cel, holds }) => ({
      message,
      cel: `self.all(key, ${cel})`,
      holds: (labels) => Object.keys(labels).every(holds),
    })),
  },
);

const COMPARISONS = ["Gt", "Gte", "Lt", "Lte"] as const;

const requirement = (reservedKeys: string[]) =>
  object("A condition on one node label.", {
    required: {
      key: text("The label.", { maxLength: 316, pattern: QUALIFIED_NAME, rules: keyRules("self", reservedKeys) }),
      operator: oneOf("How the label relates to the values.", [
        "In",
        "NotIn",
        "Exists",
        "DoesNotExist",
        ...COMPARISONS,
      ]),
    },
    optional: {
      values: list("Any number for In and NotIn; one whole number for a comparison.", text("A label value."), {
        merge: "atomic",
      }),
      minValues: integer("How many different values must stay possible.", { minimum: 1, maximum: 50 }),
    },
  });
export type Requirement = Infer<ReturnType<typeof requirement>>;

const isCount = (value = "") => /^(\+?\d{1,100}|-0+)$/.test(value) && isInt64(BigInt(value));

const requirements = (reservedKeys: string[]) =>
  list("What the node's labels, and so its size, zone and capacity type, must satisfy.", requirement(reservedKeys), {
    maxItems: 100,
    merge: "atomic",
    rules: [
      {
        message: "the operator In needs at least one value",
        cel: "self.all(r, r.operator != 'In' || (has(r.values) && size(r.values) > 0))",
        holds: (all) => all.every(({ operator, values = [] }) => operator !== "In" || values.length > 0),
      },
      {
        message: "the operators Gt, Gte, Lt and Lte need exactly one value, a whole number that is not negative",
        cel: `self.all(r, !(r.operator in ${celList([...COMPARISONS])}) || (has(r.values) && size(r.values) == 1 && int(r.values[0]) >= 0))`,
        holds: (all) =>
          all.every(
            ({ operator, values = [] }) =>
              !COMPARISONS.some((each) => each === operator) || (values.length === 1 && isCount(values[0])),
          ),
      },
      {
        message: "the operator In needs at least minValues values",
        cel: "self.all(r, r.operator != 'In' || !has(r.minValues) || (has(r.values) && size(r.values) >= r.minValues))",
        holds: (all) =>
          all.every(({ operator, values = [], minValues = 0 }) => operator !== "In" || values.length >= minValues),
      },
    ],
  });

export const claimRequirements = requirements(RESERVED_KEYS);
export const poolRequirements = requirements(RESERVED_IN_POOLS);
