import { readdirSync, readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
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

/** The text of each file, by its path in the chart. */
export type ChartFiles = Record<string, string>;

/** The chart beside `dist`, the folder of the bundles. */
export function readChart(dist: string): ChartFiles {
  const folder = join(dist, "..", "manifests", "chart");
  const paths = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => !entry.isDirectory())
    .map(({ parentPath, name }) => join(parentPath, name))
    .sort();
  return Object.fromEntries(
    paths.map((path) => [relative(folder, path).replaceAll(sep, "/"), readFileSync(path, "utf8")]),
  );
}

/** The Helm chart that ships with the executables. */
export class Chart {
  readonly #files: ChartFiles;

  /** Takes the folder of the bundles, or the files themselves. */
  constructor(source: string | ChartFiles) {
    this.#files = typeof source === "string" ? readChart(source) : source;
  }

  values(...layers: unknown[]): Values {
    return resolveValues(parse(this.#read("values.yaml")), ...layers);
  }

  /** The objects that Helm would install, in the order in which to apply them. */
  render(values: Values, namespace: string): Manifest[] {
    const paths = Object.keys(this.#files).filter((path) => /^templates\/.*\.(yaml|tpl)$/.test(path));
    const sources = paths.sort().map((path) => this.#read(path));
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
    const text = this.#files[path];
    if (text === undefined) throw new Error(`the chart has no ${path}; install the plugin again`);
    return text;
  }
}
