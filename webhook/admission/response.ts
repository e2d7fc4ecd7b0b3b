import { Annotation } from "../../shared/api/names.ts";
import { leaveAlone, type Plan, type Warning } from "./plan.ts";

type Annotations = Record<string, string>;

export interface PatchOperation {
  op: "add" | "remove";
  path: string;
  value?: string | Annotations;
}

/** The API server's limit on all of an object's annotations together. */
const ANNOTATIONS_LIMIT_BYTES = 256 * 1024;
/** The API server cuts all warnings short once they total 4096 characters. */
const LONGEST_WARNING = 1000;

/** A patch of ours that broke the limit would fail the write. All but the stamp is given up first. */
export function withinLimit(plan: Plan, present: Annotations | undefined): Plan {
  const fits = (annotations: Plan["annotations"]) => sizeOf({ ...present, ...annotations }) <= ANNOTATIONS_LIMIT_BYTES;
  if (Object.keys(plan.annotations).length === 0 || fits(plan.annotations)) return plan;
  const { [Annotation.classSpec]: _record, [Annotation.unhashedFields]: _note, ...stamp } = plan.annotations;
  if (fits(stamp)) return { ...plan, annotations: stamp };
  return leaveAlone({ reason: "no_room", message: "this object's annotations leave no room for its hash" });
}

const sizeOf = (annotations: Plan["annotations"]): number =>
  Object.entries(annotations).reduce(
    (sum, [key, value]) => (value === undefined ? sum : sum + key.length + Buffer.byteLength(value)),
    0,
  );

/** Only what differs. It must apply: one that does not fails the write, whatever the failure policy. */
export function patchFor(wanted: Plan["annotations"], present: Annotations | undefined): PatchOperation[] {
  const changes = Object.entries(wanted).filter(([key, value]) => value !== present?.[key]);
  if (changes.length === 0) return [];
  if (!present)
    return [{ op: "add", path: "/metadata/annotations", value: Object.fromEntries(changes) as Annotations }];
  return changes.map(([key, value]) => {
    const path = `/metadata/annotations/${key.replaceAll("/", "~1")}`;
    return value === undefined ? { op: "remove", path } : { op: "add", path, value };
  });
}

/** `subject` says which object is meant, as one apply may print warnings for many. */
export function allow(uid: string, patch: PatchOperation[], warnings: Warning[], subject: string): string {
  const response = {
    uid,
    allowed: true,
    ...(patch.length > 0 && { patchType: "JSONPatch", patch: Buffer.from(JSON.stringify(patch)).toString("base64") }),
    ...(warnings.length > 0 && { warnings: warnings.map(({ message }) => asHeader(`${subject}: ${message}`)) }),
  };
  return JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", response });
}

/** A warning travels as a header, which is dropped if it holds a control character, and ends up on a terminal. */
const asHeader = (text: string): string => text.slice(0, LONGEST_WARNING).replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, "?");
