import * as z from "zod";
import { ArmError } from "./arm-error.ts";
import { NAMED_ERRORS } from "./named-errors.ts";
import type { Call, World } from "./route.ts";
import { same } from "./subscription.ts";

export const tagsSchema = z.record(z.string(), z.string()).optional();
export const reference = z.strictObject({ id: z.string() });

/** What any resource's PUT may carry beside its properties. Azure ignores the read-only ones. */
export const envelope = {
  location: z.string(),
  tags: tagsSchema,
  id: z.string().optional(),
  name: z.string().optional(),
  type: z.string().optional(),
  etag: z.string().optional(),
};

export function checkTags(tags: Record<string, string> = {}): void {
  const entries = Object.entries(tags);
  const refuse = (code: string, message: string) => new ArmError(400, code, message);
  if (entries.length > 50) throw refuse("TooManyTags", `${entries.length} tags were given; the limit is 50.`);
  const seen = new Set<string>();
  for (const [key, value] of entries) {
    if (key === "" || /[<>%&\\?/\p{Cc}]/u.test(key)) {
      throw refuse("InvalidTagNameCharacters", `The tag name '${key}' has reserved characters '<,>,%,&,\\,?,/'.`);
    }
    if (key.length > 512) throw refuse("InvalidTagNameLength", "A tag name is longer than 512 characters.");
    if (value.length > 256) throw refuse("InvalidTagValueLength", `The value of tag '${key}' is over 256 characters.`);
    if (seen.has(key.toLowerCase())) throw refuse("DuplicateTagName", `The tag name '${key}' is given twice.`);
    seen.add(key.toLowerCase());
  }
}

export function checkRegion(world: World, region: string): void {
  if (same(region.replaceAll(" ", ""), world.region)) return;
  const message = `The provided location '${region}' is not available. List of available regions is '${world.region}'.`;
  throw new ArmError(400, "LocationNotAvailableForResourceType", message);
}

/** `etag` is undefined when the resource does not exist. */
export function checkPreconditions(call: Call, etag: string | undefined): void {
  const fits = (header: string) => etag !== undefined && (header === "*" || header === etag);
  const [match, noneMatch] = [call.header("if-match"), call.header("if-none-match")];
  if ((match && !fits(match)) || (noneMatch && fits(noneMatch))) throw NAMED_ERRORS.PreconditionFailed();
}
