import * as z from "zod";
import { isRecord, parseJson } from "../../shared/util/json.ts";
import { RefusedRequest } from "./refused-request.ts";

/** Real reviews nest about a dozen levels deep. */
const DEEPEST_NESTING = 100;
/** Each object or list costs far more memory than the two bytes that it takes to send. */
const MOST_CONTAINERS = 250_000;
/** The exact parser is slow. Past this, an integer that needs it is rounded, and its spec is then not hashed. */
const LONGEST_EXACT_BYTES = 1024 * 1024;

const condition = z.object({
  type: z.string(),
  status: z.enum(["True", "False", "Unknown"]),
  observedGeneration: z.number().optional(),
});

const reviewedObject = z.object({
  metadata: z.object({
    name: z.string().optional(),
    resourceVersion: z.string().optional(),
    generation: z.number().optional(),
    annotations: z.record(z.string(), z.string()).optional(),
    managedFields: z
      .array(z.looseObject({ time: z.string().optional(), fieldsV1: z.looseObject({}).optional() }))
      .optional()
      .catch(undefined),
  }),
  // Validation comes after us, so this may hold anything.
  spec: z.unknown().optional(),
  status: z
    .object({ conditions: z.array(condition) })
    .optional()
    .catch(undefined),
});

const admissionRequest = z.object({
  kind: z.object({ group: z.string(), kind: z.string() }),
  resource: z.object({ group: z.string(), resource: z.string() }).optional(),
  subResource: z.string().optional(),
  dryRun: z.boolean().optional(),
  options: z.object({ fieldManager: z.string().optional() }).nullish(),
  object: reviewedObject.nullish(),
  oldObject: reviewedObject.nullish(),
});

export type ReviewedObject = z.infer<typeof reviewedObject>;
export type AdmissionRequest = z.infer<typeof admissionRequest>;

/** A review that can be answered, whatever else its request holds. */
export interface Review {
  uid: string;
  request: unknown;
}

export function parseReview(body: Buffer): Review {
  checkNesting(body);
  const review = parseBody(body);
  const isReview = isRecord(review) && review.apiVersion === "admission.k8s.io/v1" && review.kind === "AdmissionReview";
  const request = isReview ? review.request : undefined;
  if (isRecord(request) && typeof request.uid === "string" && request.uid) return { uid: request.uid, request };
  throw new RefusedRequest("malformed", "the body is not an admission.k8s.io/v1 AdmissionReview with a request.uid");
}

export function readRequest({ request }: Review): AdmissionRequest {
  const { data, error } = admissionRequest.safeParse(request);
  if (data) return data;
  const [issue] = error.issues;
  throw new Error(`request.${issue?.path.join(".")}: ${issue?.message}`);
}

function parseBody(body: Buffer): unknown {
  try {
    return (body.length <= LONGEST_EXACT_BYTES ? parseJson : JSON.parse)(body.toString());
  } catch {
    // The parser's own message quotes the body.
    throw new RefusedRequest("malformed", "the body is not JSON");
  }
}

const [QUOTE, BACKSLASH, OPEN_OBJECT, CLOSE_OBJECT, OPEN_LIST, CLOSE_LIST] = Buffer.from('"\\{}[]');

/** Runs before any parser, as it needs neither stack nor memory. */
function checkNesting(body: Buffer): void {
  let depth = 0;
  let containers = 0;
  for (let at = 0; at < body.length; at++) {
    const byte = body[at];
    if (byte === QUOTE) {
      for (at++; at < body.length && body[at] !== QUOTE; at++) if (body[at] === BACKSLASH) at++;
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
      depth--;
    } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
      if (++depth > DEEPEST_NESTING) {
        throw new RefusedRequest("too_complex", `the body nests deeper than ${DEEPEST_NESTING} levels`);
      }
      if (++containers > MOST_CONTAINERS) {
        throw new RefusedRequest("too_complex", `the body has more than ${MOST_CONTAINERS} objects and lists`);
      }
    }
  }
}
