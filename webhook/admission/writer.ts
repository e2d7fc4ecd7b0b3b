import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { Annotation } from "../../shared/api/names.ts";
import type { AdmissionRequest } from "./review.ts";

const ownsHash = z.object({
  manager: z.string(),
  fieldsV1: z.object({
    "f:metadata": z.object({ "f:annotations": z.object({ [`f:${Annotation.classHash}`]: z.object({}) }) }),
  }),
});

/** The field manager behind a request, where that can be told. */
export function writerOf({ options, object, oldObject }: AdmissionRequest): string | undefined {
  if (options?.fieldManager) return options.fieldManager;
  // A client that names none is named after its user agent, which a review leaves out.
  // But whoever changes a value becomes its only owner, and the review does show that.
  const [sent, stored] = [object, oldObject].map((each) => each?.metadata.annotations?.[Annotation.classHash]);
  const entries = object?.metadata.managedFields;
  if (sent === stored || !Array.isArray(entries)) return undefined;
  const owners = entries.flatMap((entry) => ownsHash.safeParse(entry).data?.manager ?? []);
  // After a failure to track fields, the API server shows the owners from before the request.
  const isFresh = !isDeepStrictEqual(entries, oldObject?.metadata.managedFields);
  return isFresh && owners.length === 1 ? owners[0] : undefined;
}
