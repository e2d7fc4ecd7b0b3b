// Invented class fields, as a later release of upstream might add them.
import { plainClassHash } from "./plain-hash.ts";

const text = (value) => ({ type: "string", ...(value && { default: value }) });

const NEWER_FIELDS = {
  // Counts in the hash unless it is at its default.
  "properties/runtime": text("Plain"),
  // Never counts.
  "properties/comment": text(),
  // Always counts.
  "properties/diskKind": text(),
  // Counts unless it is at its default, which only a class with a `kubelet` gets.
  "properties/kubelet/properties/seccomp": text("Off"),
};

/** The hash of that release. How it mixes the new fields in is of no matter, as we must never guess it. */
export function newerHash({ runtime = "Plain", comment: _, diskKind, ...spec }, version = "v3") {
  const { seccomp = "Off", ...kubelet } = spec.kubelet ?? {};
  const hash = plainClassHash({ ...spec, ...(spec.kubelet && { kubelet }) }, version);
  const counted = [runtime !== "Plain" && runtime, diskKind, seccomp !== "Off" && seccomp].filter(Boolean);
  return counted.length === 0 ? hash : plainClassHash({ vnetSubnetID: `${hash} ${counted}` }, version);
}

/** Adds the fields to the cluster's CRD. The API server takes a moment to serve them. */
export function upgradeClassCrd(kube) {
  const operations = [0, 1].flatMap((index) =>
    Object.entries(NEWER_FIELDS).map(([path, value]) => ({
      op: "add",
      path: `/spec/versions/${index}/schema/openAPIV3Schema/properties/spec/${path}`,
      value,
    })),
  );
  return kube.crds.jsonPatch("aksnodeclasses.karpenter.azure.com", operations);
}
