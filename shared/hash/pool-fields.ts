// As for classes, the order of the rows is part of the hash.
import { DURATION, listOf, MAP, NILLABLE_DURATION, STRING, struct } from "./shape.ts";

const metadata = struct("ObjectMeta", [
  ["labels", "Labels", MAP],
  ["annotations", "Annotations", MAP],
]);

const taint = struct("Taint", [
  ["key", "Key", STRING, "unlessZero"],
  ["value", "Value", STRING, "unlessZero"],
  ["effect", "Effect", STRING, "unlessZero"],
  ["timeAdded", "TimeAdded", { kind: "unsupported" }],
]);

const nodeClassRef = struct("NodeClassReference", [
  ["kind", "Kind", STRING, "unlessZero"],
  ["name", "Name", STRING, "unlessZero"],
  ["group", "Group", STRING, "unlessZero"],
]);

const spec = struct("NodeClaimTemplateSpec", [
  ["taints", "Taints", listOf(taint)],
  ["startupTaints", "StartupTaints", listOf(taint)],
  ["requirements", "Requirements", { kind: "opaque" }, "never"],
  ["nodeClassRef", "NodeClassRef", nodeClassRef],
  ["terminationGracePeriod", "TerminationGracePeriod", DURATION],
  ["expireAfter", "ExpireAfter", NILLABLE_DURATION],
]);

/** A NodePool's `spec.template`. */
export const POOL_TABLE = struct("NodeClaimTemplate", [
  ["metadata", "ObjectMeta", metadata, "unlessZero"],
  ["spec", "Spec", spec],
]);
