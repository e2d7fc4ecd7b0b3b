import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { definitionsFor, IMAGE_FAMILIES } from "../../shared/provider/images/definitions.ts";
import { sharedCatalogue } from "../../shared/provider/images/galleries.ts";
import { latestOf } from "../../shared/provider/images/versions.ts";
import { describeWithReferenceData, referenceData } from "../support/reference-data.ts";

describeWithReferenceData("the recorded node image versions", () => {
  const { value: rows } = JSON.parse(readFileSync(referenceData("azure/node-image-versions.json"), "utf8"));
  const specs = IMAGE_FAMILIES.flatMap((imageFamily) =>
    ["FIPS", "Disabled"].flatMap((fipsMode) =>
      [true, false].map((vtpm) => ({ imageFamily, fipsMode, security: { trustedLaunch: { vtpm } } })),
    ),
  );
  const all = specs.flatMap((spec) => ["1.31.0", "1.35.0"].flatMap((version) => definitionsFor(spec, version)));
  const definitions = new Map(all.map((definition) => [definition.name, definition]));

  it("give each of the 26 definitions the release of the recording, as they do upstream", () => {
    for (const definition of definitions.values()) {
      const catalogue = sharedCatalogue(rows, definition, 0);
      // The recording has only an old release of these two.
      const release = /^2204(gen2)?fipscontainerd$/.test(definition.name) ? "202404.09.0" : "202512.18.0";
      expect([latestOf(catalogue), catalogue.upstreamLatest, catalogue.lists]).toEqual([release, release, "newest"]);
    }
    expect(definitions.size).toBe(26);
  });
});
