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
    const catalogues = [...definitions.values()].map((definition) => sharedCatalogue(rows, definition, 0));
    const latest = catalogues.map((catalogue) => [latestOf(catalogue), catalogue.upstreamLatest, catalogue.lists]);
    expect(latest).toEqual(Array(26).fill(["202512.18.0", "202512.18.0", "newest"]));
  });
});
