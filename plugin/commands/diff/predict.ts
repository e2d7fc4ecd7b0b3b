import { lastApplied, valueAt } from "../../../shared/api/last-applied.ts";
import type { Manifest } from "../../../shared/api/manifests/admit.ts";
import { applyPatch, merged } from "../../../shared/api/merge.ts";
import { nodeClassSchema } from "../../../shared/api/nodeclass.ts";
import { nodePoolSchema } from "../../../shared/api/nodepool.ts";
import type { KubeObject } from "../../../shared/api/objects.ts";
import { openApiOf, type Schema } from "../../../shared/api/schema.ts";
import { asStored, type Structural, standingUnder } from "../../../shared/api/structural.ts";
import { validate } from "../../../shared/api/validate.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import { ignoring, isForbidden, KubeError } from "../../../shared/kube/errors.ts";
import type { ResourceClient } from "../../../shared/kube/resource.ts";
import { messageOf, UserError } from "../../../shared/util/errors.ts";
import { problemsIn } from "../../cli/manifests.ts";

export type Stored = KubeObject & { spec?: unknown };

const SCHEMAS = { AKSNodeClass: nodeClassSchema as Schema<object>, NodePool: nodePoolSchema as Schema<object> };

/** Works out what the cluster would store for a manifest, and writes nothing. */
export class Predictor {
  /** What the answers are less sure of than they could be. */
  readonly caveats = new Set<string>();
  readonly #schemas = new Map<string, Promise<Structural>>();

  constructor(private readonly kube: KubeClient) {}

  /** A server-side dry run knows best, but needs permission to write. Without that, we do what the server would. */
  async stored(manifest: Manifest, live: Stored | undefined, replace: boolean): Promise<Stored> {
    const resource = this.#resource(manifest.kind);
    const { name } = manifest.object.metadata;
    const patch = patchFor(manifest, live, replace);
    const options = { dryRun: true, onWarning: () => {} };
    try {
      return await (live
        ? resource.patch(name, patch, options)
        : resource.create(merged({ metadata: { name } }, patch) as Stored, options));
    } catch (error) {
      if (!(error instanceof KubeError) || ![400, 403, 422].includes(error.code)) throw error;
      // An admission policy answers 403 too, and then the write would be refused to anybody.
      const lacksPermission = isForbidden(error) && / cannot (patch|create) resource /.test(error.message);
      if (!lacksPermission) throw refusal(manifest, [messageOf(error)]);
    }
    const stored = await this.storedLocally(manifest, live, replace);
    const problems = problemsOf(manifest, live, stored, await this.#schema(manifest.kind));
    if (problems.length > 0) throw refusal(manifest, problems);
    return stored;
  }

  /** Merges as kubectl does, then prunes and defaults by the cluster's own CRD. */
  async storedLocally(manifest: Manifest, live: Stored | undefined, replace: boolean): Promise<Stored> {
    const { name } = manifest.object.metadata;
    const object = merged(live ?? { metadata: { name } }, patchFor(manifest, live, replace)) as Stored;
    const schema = await this.#schema(manifest.kind);
    return { ...object, spec: object.spec && asStored(object.spec, schema.properties?.spec ?? {}) };
  }

  /** The cluster's schemas; ours where they may not be read. */
  async crds(): Promise<Record<Manifest["kind"], Structural>> {
    const [AKSNodeClass, NodePool] = await Promise.all([this.#schema("AKSNodeClass"), this.#schema("NodePool")]);
    return { AKSNodeClass, NodePool };
  }

  #resource(kind: Manifest["kind"]): ResourceClient<Stored> {
    return this.kube.resource<Stored>((kind === "NodePool" ? this.kube.pools : this.kube.classes).spec);
  }

  #schema(kind: Manifest["kind"]): Promise<Structural> {
    const schema = this.#schemas.get(kind) ?? this.#readSchema(kind);
    this.#schemas.set(kind, schema);
    return schema;
  }

  async #readSchema(kind: Manifest["kind"]): Promise<Structural> {
    const { apiVersion, plural } = this.#resource(kind).spec;
    const [group, version] = apiVersion.split("/");
    const crd = await this.kube.crds.get(`${plural}.${group}`).catch(ignoring(isForbidden));
    const schema = crd?.spec.versions.find(({ name }) => name === version)?.schema?.openAPIV3Schema;
    if (!schema) this.caveats.add(`you may not read the ${kind} CRD, so defaults are ours and not the cluster's`);
    return (schema ?? openApiOf(SCHEMAS[kind])) as Structural;
  }
}

function patchFor({ written }: Manifest, live: Stored | undefined, replace: boolean): Partial<Stored> {
  const applied = live && lastApplied(live);
  const patchAt = (...path: string[]) => applyPatch(valueAt(applied, path), valueAt(written, path) ?? {});
  const previousSpec = replace ? live?.spec : applied?.spec;
  return {
    metadata: { labels: patchAt("metadata", "labels"), annotations: patchAt("metadata", "annotations") },
    spec: applyPatch(previousSpec, written.spec) ?? (previousSpec ? null : undefined),
  } as Partial<Stored>;
}

/** A file that is valid alone may not be once it is merged with what is there. */
function problemsOf({ kind }: Manifest, live: Stored | undefined, stored: Stored, crd: Structural): string[] {
  const problemsIn = (object: Stored) =>
    standingUnder(crd, validate(SCHEMAS[kind], { spec: object.spec })).problems.map(
      ({ field, message }) => `${field}: ${message}`,
    );
  // The cluster's CRD may allow what ours does not, and the live object is the proof.
  const tolerated = live ? problemsIn(live) : [];
  const isStatic = (object: Stored) => valueAt(object, ["spec", "replicas"]) !== undefined;
  return [
    ...problemsIn(stored).filter((problem) => !tolerated.includes(problem)),
    ...(live && isStatic(live) !== isStatic(stored)
      ? ["spec.replicas: cannot be added to a pool or removed from it"]
      : []),
  ];
}

const refusal = (manifest: Manifest, problems: string[]) =>
  new UserError(
    problemsIn(
      manifest,
      problems.map((problem) => `the cluster would refuse it: ${problem}`),
    ),
  );
