import { condition } from "./common.ts";
import { kubelet } from "./nodeclass-kubelet.ts";
import { linuxOSConfig } from "./nodeclass-linux.ts";
import { localDNS } from "./nodeclass-local-dns.ts";
import type { KubeObject } from "./objects.ts";
import { defaulted, flag, type Infer, int32, list, map, object, oneOf, type Pattern, text } from "./schema.ts";

const SUBNET = String.raw`^/subscriptions/[^/]+/resourceGroups/[-a-z0-9_().]{0,89}[-a-z0-9_()]/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+$`;
const SUBNET_ID: Pattern = {
  source: `(?i)${SUBNET}`,
  test: new RegExp(SUBNET, "iu"),
  meaning: "a subnet's resource ID: /subscriptions/.../virtualNetworks/NAME/subnets/NAME",
};

const characters = (value: string) => [...value].length;

const tags = map(
  "Azure tags for the machines. They are changed in place, and replace no node.",
  text("The tag's value."),
  {
    rules: [
      {
        message: "a tag's name must be at most 512 characters",
        cel: "self.all(name, size(name) <= 512)",
        holds: (all) => Object.keys(all).every((name) => characters(name) <= 512),
      },
      {
        message: "a tag's name must not contain any of < > % & ? \\",
        cel: String.raw`self.all(name, !name.matches(r'[<>%&?\\]'))`,
        holds: (all) => Object.keys(all).every((name) => !/[<>%&?\\]/.test(name)),
      },
      {
        message: "a tag's value must be at most 256 characters",
        cel: "self.all(name, size(self[name]) <= 256)",
        holds: (all) => Object.values(all).every((value) => characters(value) <= 256),
      },
    ],
  },
);

const security = object("Protection of the machine and its disks.", {
  optional: {
    encryptionAtHost: flag("Whether temporary disks and disk caches are encrypted on the host."),
    trustedLaunch: object("Trusted Launch, which is on when either of its features is.", {
      optional: {
        vtpm: flag("Whether the machine has a virtual TPM."),
        secureBoot: flag("Whether the machine boots only signed code."),
      },
    }),
  },
});

const IS_FIPS = "has(self.fipsMode) && self.fipsMode == 'FIPS'";
const trustedFeature = (name: string) =>
  `has(self.security.trustedLaunch.${name}) && self.security.trustedLaunch.${name}`;
const IS_TRUSTED = `has(self.security) && has(self.security.trustedLaunch) && (${trustedFeature("vtpm")} || ${trustedFeature("secureBoot")})`;
const isTrusted = ({ trustedLaunch }: Infer<typeof security> = {}) =>
  !!(trustedLaunch?.vtpm || trustedLaunch?.secureBoot);

const spec = object("How machines are built. Changing any field but tags replaces the nodes of this class.", {
  optional: {
    vnetSubnetID: text("The subnet of the machines. The cluster's own when absent.", { pattern: SUBNET_ID }),
    osDiskSizeGB: defaulted(int32("The size of the OS disk.", 30, 2048), 128),
    imageFamily: defaulted(
      oneOf("The operating system. Ubuntu follows the Kubernetes version.", [
        "Ubuntu",
        "Ubuntu2204",
        "Ubuntu2404",
        "AzureLinux",
      ]),
      "Ubuntu",
    ),
    fipsMode: oneOf("FIPS chooses images with FIPS 140 cryptography.", ["FIPS", "Disabled"]),
    tags,
    kubelet,
    maxPods: int32("The most pods on a node. It depends on the network plugin when absent.", 10, 250),
    security,
    localDNS,
    gpu: object("Settings for sizes with a GPU.", {
      optional: { mode: defaulted(oneOf("Whether the GPU's driver is installed.", ["Driver", "None"]), "Driver") },
    }),
    artifactStreaming: object("Starting containers before their images are fully pulled.", {
      optional: { enabled: flag("Whether images are streamed from Azure Container Registry.") },
    }),
    linuxOSConfig,
  },
  rules: [
    {
      message: "Ubuntu2404 has no FIPS image",
      cel: `!(${IS_FIPS}) || self.imageFamily != 'Ubuntu2404'`,
      holds: ({ fipsMode, imageFamily }) => fipsMode !== "FIPS" || imageFamily !== "Ubuntu2404",
    },
    {
      message: "FIPS on Ubuntu2204 needs security.trustedLaunch",
      cel: `!(${IS_FIPS}) || self.imageFamily != 'Ubuntu2204' || (${IS_TRUSTED})`,
      holds: (spec) => spec.fipsMode !== "FIPS" || spec.imageFamily !== "Ubuntu2204" || isTrusted(spec.security),
    },
    {
      message: "FIPS with security.trustedLaunch needs the image family Ubuntu or Ubuntu2204",
      cel: `!(${IS_FIPS}) || !(${IS_TRUSTED}) || self.imageFamily in ['Ubuntu', 'Ubuntu2204']`,
      holds: ({ fipsMode, security, imageFamily }) =>
        fipsMode !== "FIPS" || !isTrusted(security) || imageFamily === "Ubuntu" || imageFamily === "Ubuntu2204",
    },
    {
      message: "linuxOSConfig.swapFileSize needs kubelet.failSwapOn: false",
      cel: "!(has(self.linuxOSConfig) && has(self.linuxOSConfig.swapFileSize)) || (has(self.kubelet) && has(self.kubelet.failSwapOn) && !self.kubelet.failSwapOn)",
      holds: ({ linuxOSConfig, kubelet }) => linuxOSConfig?.swapFileSize === undefined || kubelet?.failSwapOn === false,
    },
  ],
});

const image = object("An image, and the sizes that can run it.", {
  required: {
    id: text("The image version's ID in its gallery."),
    requirements: list(
      "What a size's labels must satisfy.",
      object("A condition on one label.", {
        required: { key: text("The label."), operator: text("How the label relates to the values.") },
        optional: { values: list("The label's values.", text("A label value."), { merge: "atomic" }) },
      }),
    ),
  },
});

const status = object("What the spec resolves to now.", {
  optional: {
    kubernetesVersion: text("The Kubernetes version of new nodes."),
    images: list("The images of new nodes, in order of preference. A node on any other has drifted.", image),
    localDNSState: oneOf("Whether new nodes get the DNS cache.", ["Enabled", "Disabled"]),
    conditions: list("Ready, and what it depends on.", condition("required")),
  },
});

export const nodeClassSchema = object("The Azure settings of a group of nodes: image, disk, network and kubelet.", {
  optional: { spec, status },
});

export type NodeClassSpec = Infer<typeof spec>;
export type NodeImage = Infer<typeof image>;
export interface NodeClass extends KubeObject, Infer<typeof nodeClassSchema> {}
