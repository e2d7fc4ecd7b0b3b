// The files as they are, and as they were.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import type { Options } from "yargs";
import type { WorkloadManifest } from "../../../shared/api/manifests/admit.ts";
import {
  type Admission,
  type AdmitOptions,
  admit,
  admitOverlay,
  admitWorkload,
  checkedName,
  hasTooManyValues,
  type Manifest,
  type OverlayManifest,
} from "../../../shared/api/manifests/admit.ts";
import type { ManifestDocument } from "../../../shared/api/manifests/documents.ts";
import { filesAt, filesIn, STDIN, unreadable } from "../../../shared/api/manifests/files.ts";
import { inMib, LIMITS } from "../../../shared/api/manifests/limits.ts";
import { CLASS_GROUP, CLASS_KIND } from "../../../shared/api/names.ts";
import { widenedFor } from "../../../shared/api/structural.ts";
import { messageOf, UserError } from "../../../shared/util/errors.ts";
import { isRecord } from "../../../shared/util/json.ts";
import type { Context } from "../../cli/context.ts";
import { manifestFlags, nameOfFile, readAdmitted } from "../../cli/manifests.ts";
import { type Crds, ourCrd } from "./predict.ts";

const KUSTOMIZATIONS = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const paths = { type: "string", array: true, requiresArg: true } as const;

export const fileFlags = {
  ...manifestFlags,
  filename: { ...manifestFlags.filename, demandOption: false },
  kustomize: { ...paths, alias: "k", describe: "Folders to build with kubectl kustomize" },
  base: { ...paths, describe: "The same files or folders before the change; what only they have is deleted" },
} as const satisfies Record<string, Options>;

export interface FileArgs {
  filename?: string[];
  kustomize?: string[];
  base?: string[];
  recursive?: boolean;
}

/** A class or pool of `--base`. It need not be valid, as the change may be what fixes it. */
export interface Earlier extends Pick<Manifest, "kind" | "file" | "source" | "written"> {
  name: string;
  /** Absent where it is not valid. */
  object?: Manifest["object"];
}

export interface Files {
  manifests: Manifest[];
  workloads: WorkloadManifest[];
  /** How many more could not be read. */
  unreadWorkloads: number;
  overlays: Record<"given" | "base", OverlayManifest[]>;
  base: Earlier[];
  /** Our schemas, with what the base has beyond them. Its cluster stored it, so that cluster's CRDs allow it. */
  crdsOfBase: Crds;
}

/**
 * `readCrds` is asked only if our own schemas find fault with a document, since the cluster's may be newer. Without it,
 * the base shows what they allow.
 */
export async function readFiles(
  args: FileArgs,
  context: Context,
  readCrds?: () => Promise<AdmitOptions["crds"]>,
): Promise<Files> {
  const { filename = [], kustomize = [], base = [], recursive = false } = args;
  const given = [...filename, ...kustomize];
  if (base.length > 0 && given.length === 0) {
    throw new UserError("--base needs -f or -k for the files as they are now; an empty folder deletes them all");
  }
  if (filename.includes(STDIN) && base.includes(STDIN)) throw new UserError("only one of -f and --base can be stdin");
  // The change may have added the first file, or deleted the last.
  const hasFiles = (path: string) => base.length === 0 || !isFolder(path) || filesIn(path, true).length > 0;
  const read = async <T>(plain: string[], folders: string[], judge: Parameters<typeof readAdmitted<T>>[2]) => {
    const built = await Promise.all(folders.filter(hasFiles).map((it) => kustomized(it, context)));
    return readAdmitted({ filename: plain.filter(hasFiles), recursive, built: new Map(built) }, context, judge);
  };

  const unbuilt = filename
    .filter(hasFiles)
    .flatMap((path) => filesAt(path, recursive))
    .find((file) => KUSTOMIZATIONS.includes(basename(file)));
  const hint = unbuilt && `${dirname(unbuilt)} is a kustomize folder, which -f does not build; use -k`;
  const wasBuilt = (path: string) => kustomize.length > 0 && KUSTOMIZATIONS.some((it) => existsSync(join(path, it)));
  const overlays: Files["overlays"] = { given: [], base: [] };
  let baseDocuments = 0;
  const earlier = await read(
    base.filter((path) => !wasBuilt(path)),
    base.filter(wasBuilt),
    (document) => {
      baseDocuments++;
      const { manifest } = admitOverlay(document) ?? {};
      if (manifest) overlays.base.push(manifest);
      return leniently(document);
    },
  );
  const crdsOfBase = crdsAllowing(earlier);
  const workloads: WorkloadManifest[] = [];
  let unreadWorkloads = 0;
  const manifests = await read(filename, kustomize, async (document) => {
    const overlay = admitOverlay(document);
    if (overlay?.manifest) overlays.given.push(overlay.manifest);
    if (overlay)
      return {
        problems: overlay.problems,
        warnings: readCrds ? [] : ["what a NodeOverlay does depends on the nodes, so --offline leaves it out"],
      };
    const admission = await strictly(document, readCrds ?? (async () => crdsOfBase));
    if (admission.manifest || admission.problems || !readCrds) return admission;
    // The API server judges workloads. One that we cannot read must not keep the rest from being checked.
    const { manifest, problems = [], warnings = [] } = admitWorkload(document);
    if (manifest) workloads.push(manifest);
    else if (problems.length > 0) unreadWorkloads++;
    return { warnings: [...warnings, ...problems.map((problem) => `left out of the preview: ${problem}`)] };
  }).catch((error) => {
    throw hint && error instanceof UserError ? new UserError(`${error.message}\n${hint}`) : error;
  });
  // An export that failed leaves an empty file, against which every change would pass as an addition.
  const empty = baseDocuments === 0 && base.find((path) => !isFolder(path));
  if (empty) {
    throw new UserError(
      `--base ${nameOfFile(empty)} is empty; check what wrote it, or give an empty folder if there was nothing before`,
    );
  }

  if (
    given.length > 0 &&
    manifests.length + workloads.length + earlier.length + overlays.given.length + overlays.base.length === 0
  ) {
    const names = given.map(nameOfFile).join(", ");
    throw new UserError(
      [`there is no AKSNodeClass, NodePool or workload in ${names}`, ...(hint ? [hint] : [])].join("\n"),
    );
  }
  if (hint) context.warn(hint);
  return { manifests, workloads, unreadWorkloads, overlays, base: earlier, crdsOfBase };
}

const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;

/** kubectl refuses a field that the cluster does not know, so a check must not pass one. */
async function strictly(document: ManifestDocument, readCrds: () => Promise<AdmitOptions["crds"]>): Promise<Admission> {
  const isClean = ({ problems, warnings }: Admission) => !problems && !warnings?.length;
  const byOurs = admit(document, { refuseUnserved: true });
  const admission = isClean(byOurs) ? byOurs : admit(document, { refuseUnserved: true, crds: await readCrds() });
  return isClean(admission) ? admission : { problems: admission.problems ?? admission.warnings };
}

function leniently(document: ManifestDocument): Admission<Earlier> {
  const { value: written, source, file } = document;
  const { manifest, problems = [] } = admit(document);
  const skipped = { warnings: problems.map((problem) => `left out of the base: ${problem}`) };
  if (!isRecord(written)) return skipped;
  const { kind, apiVersion, metadata } = written;
  if (kind !== CLASS_KIND && kind !== "NodePool") return skipped;
  const { name } = checkedName(metadata);
  if (!name || !String(apiVersion).startsWith(`${kind === CLASS_KIND ? CLASS_GROUP : "karpenter.sh"}/`)) return skipped;
  const admitted = manifest ?? admit(document, { crds: crdsAllowing([{ kind, written }]) }).manifest;
  return { manifest: { kind, name, source, file, written, object: admitted?.object } };
}

function crdsAllowing(base: Pick<Earlier, "kind" | "written">[]): Crds {
  const widened = (kind: Manifest["kind"]) =>
    base
      .filter((each) => each.kind === kind && !hasTooManyValues(each.written))
      .reduce((schema, { written: { spec } }) => widenedFor(schema, { spec }), ourCrd(kind));
  return { AKSNodeClass: widened("AKSNodeClass"), NodePool: widened("NodePool") };
}

async function kustomized(folder: string, { host }: Context): Promise<[string, Buffer]> {
  try {
    // kustomize would take what is no folder for a URL, and fetch it.
    readdirSync(folder);
  } catch (error) {
    throw unreadable(folder, error);
  }
  const options = { env: host.env, encoding: "buffer", maxBuffer: LIMITS.fileBytes } as const;
  const { stdout } = await promisify(execFile)("kubectl", ["kustomize", resolve(folder)], options).catch((error) => {
    if (error.code === "ENOENT") throw new UserError("-k needs kubectl on the PATH; or pipe kustomize build to -f -");
    const isTooLarge = error.code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER";
    const why = isTooLarge ? `it gives more than ${inMib(LIMITS.fileBytes)}` : String(error.stderr ?? "").trim();
    throw new UserError(`kubectl could not build ${folder}: ${why.replace(/^error: /, "") || messageOf(error)}`);
  });
  return [folder, stdout];
}
