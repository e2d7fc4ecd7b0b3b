import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import type { KubeObject } from "../api/objects.ts";
import { renderTemplates } from "./template.ts";
import { MONITORING_GROUPS, resolveValues, type Values } from "./values.ts";

/** An object that says what it is, so that it can be applied. */
export type Manifest = KubeObject & { apiVersion: string; kind: string; [field: string]: unknown };

export const MANAGED_BY = "app.kubernetes.io/managed-by";
/** What `install` writes under that label, where Helm writes its own name. */
export const INSTALLER = "aks-karpenter";

// What others depend on comes first, and the API server is told to call the webhook last.
const FIRST = [
  "CustomResourceDefinition",
  "ServiceAccount",
  "ClusterRole",
  "Role",
  "ClusterRoleBinding",
  "RoleBinding",
];
const rank = ({ kind }: Manifest) =>
  FIRST.includes(kind) ? FIRST.indexOf(kind) : FIRST.length + Number(kind === "MutatingWebhookConfiguration");

const byRank = (a: Manifest, b: Manifest) => rank(a) - rank(b);

export const identityOf = ({ apiVersion, kind, metadata }: Manifest): string =>
  `${apiVersion} ${kind} ${metadata.namespace} ${metadata.name}`;

/** The Helm chart that ships beside the executables. */
export class Chart {
  readonly #folder: string;

  /** `dist` is the folder of the bundles. */
  constructor(dist: string) {
    this.#folder = join(dist, "..", "manifests", "chart");
  }

  values(...layers: unknown[]): Values {
    return resolveValues(parse(this.#read("values.yaml")), ...layers);
  }

  /** The objects that Helm would install, in the order in which to apply them. */
  render(values: Values, namespace: string): Manifest[] {
    const names = readdirSync(join(this.#folder, "templates")).filter((name) => /\.(yaml|tpl)$/.test(name));
    const sources = names.sort().map((name) => this.#read(join("templates", name)));
    const rendered = renderTemplates(sources, {
      Values: values,
      Release: { Namespace: namespace, Service: INSTALLER },
      Chart: { AppVersion: parse(this.#read("Chart.yaml")).appVersion },
      Files: { Get: (path: string) => this.#read(path) },
    });
    return rendered
      .flatMap((text) => parseAllDocuments(text, { version: "1.1" }))
      .flatMap((document): Manifest[] => document.toJS() ?? [])
      .sort(byRank);
  }

  /** All that any values could install there. */
  everything(namespace: string): Manifest[] {
    const allOn = {
      standalone: true,
      webhook: { certManager: { enabled: true } },
      monitoring: { serviceMonitor: true, alerts: true, dashboard: true },
    };
    const objects = MONITORING_GROUPS.flatMap((apiGroup) =>
      this.render(this.values(allOn, { monitoring: { apiGroup } }), namespace),
    );
    const all = [...objects, ...this.observer(namespace)];
    return [...new Map(all.map((object) => [identityOf(object), object])).values()].sort(byRank);
  }

  /** The observer's own objects, which no standalone install has. */
  observer(namespace: string): Manifest[] {
    const objects = this.render(this.values({ observer: { enabled: true } }), namespace);
    return objects.filter(({ metadata }) => metadata.name === "aks-karpenter-observer");
  }

  #read(path: string): string {
    return readFileSync(join(this.#folder, path), "utf8");
  }
}
