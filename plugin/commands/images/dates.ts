import { type Catalogue, dayInName, findVersion } from "../../../shared/provider/images/versions.ts";
import { timestamp } from "../../../shared/util/clock.ts";
import type { Column } from "../../output/table.ts";
import { age } from "../../output/text.ts";

export const timestampOf = (ms: number | undefined): string | undefined =>
  ms === undefined ? undefined : timestamp(ms);

/** When the gallery says that a version was published. */
export const dateOf = (catalogue: Catalogue, version: string): string | undefined =>
  timestampOf(findVersion(catalogue, version)?.publishedAt);

/** Without a date from the gallery it goes by the day in the version's name, and says so with a tilde. */
export const ageColumn = (now: number): Column<{ version?: string; publishedDate?: string }> => ({
  header: "AGE",
  value: ({ version = "", publishedDate }) => {
    if (publishedDate) return age(now - Date.parse(publishedDate));
    const day = dayInName(version);
    return day === undefined ? "<unknown>" : `~${age(now - day)}`;
  },
});
