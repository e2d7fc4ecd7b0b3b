import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { findDefinition } from "../../../../../shared/provider/images/definitions.ts";
import { communityCatalogue, sharedCatalogue } from "../../../../../shared/provider/images/galleries.ts";
import {
  compareVersions,
  dayInName,
  isImageVersion,
  latestOf,
} from "../../../../../shared/provider/images/versions.ts";

describe("image versions", () => {
  it.each([
    ["202411.12.0", "202308.28.0"],
    ["202405.20.0", "202404.09.0"],
    ["202411.12.0", "2022.12.15"],
    ["2022.12.15", "2022.10.03"],
    ["202405.20.10", "202405.20.9"],
    ["202405.20.0.0", "202405.20.0"],
  ])("%s is newer than %s", (newer, older) => {
    expect(compareVersions(newer, older)).toBeGreaterThan(0);
    expect(compareVersions(older, newer)).toBeLessThan(0);
    expect(compareVersions(newer, newer)).toBe(0);
  });

  it.each(["", "latest", "2o2411.12.0", "202411.12", "v202411.12.0", "202411.12.0\n", "1.2.3/../4", "1..3"])(
    "%j is malformed",
    (text) => expect(isImageVersion(text)).toBe(false),
  );

  it.each([
    ["202512.18.0", Date.UTC(2025, 11, 18)],
    ["2022.10.03", Date.UTC(2022, 9, 3)],
    ["202513.01.0", undefined],
    ["1.2.3", undefined],
  ])("finds the day in %s", (version, day) => expect(dayInName(version)).toBe(day));

  it("orders whatever it accepts", () => {
    const text = fc.oneof(fc.string(), fc.stringMatching(/^\d{1,12}(\.\d{1,2}){1,4}$/));
    const property = fc.property(text, text, (a, b) => {
      if (isImageVersion(a) && isImageVersion(b)) expect(compareVersions(a, b) + compareVersions(b, a)).toBe(0);
      expect(dayInName(a)).not.toBeNaN();
    });
    fc.assert(property, { seed: 4, numRuns: 500 });
  });
});

describe("the latest version in a community gallery", () => {
  const on = (day) => ({ publishedDate: new Date(Date.UTC(2026, 0, day)).toISOString().replace("Z", "0000+00:00") });
  const [OLD, NEW] = ["202601.05.0", "202601.19.0"];

  it.each([
    [
      "is the last published",
      [
        { name: OLD, ...on(6) },
        { name: NEW, ...on(20) },
      ],
      NEW,
      NEW,
    ],
    [
      "goes by the date before the name",
      [
        { name: OLD, ...on(25) },
        { name: NEW, ...on(20) },
      ],
      OLD,
      OLD,
    ],
    [
      "is never an excluded one",
      [
        { name: OLD, ...on(6) },
        { name: NEW, ...on(20), excludeFromLatest: true },
      ],
      OLD,
      NEW,
    ],
    [
      "breaks a tie by number",
      [
        { name: OLD, ...on(20) },
        { name: NEW, ...on(20) },
      ],
      NEW,
      OLD,
    ],
    ["ranks an undated one last", [{ name: NEW }, { name: OLD, ...on(6) }], OLD, OLD],
    [
      "survives null and malformed dates",
      [
        { name: OLD, publishedDate: null },
        { name: NEW, publishedDate: "?" },
      ],
      NEW,
      OLD,
    ],
    ["is never a nameless one", [{ name: OLD, ...on(6) }, on(20)], OLD, undefined],
    [
      "is never a malformed one",
      [
        { name: OLD, ...on(6) },
        { name: "../x", ...on(20) },
      ],
      OLD,
      "../x",
    ],
    ["is none in an empty list", [], undefined, undefined],
  ])("%s", (_, flat, ours, upstreams) => {
    const items = flat.map(({ name, ...properties }) => ({ name, properties }));
    const catalogue = communityCatalogue(items, 0);
    expect([latestOf(catalogue), catalogue.upstreamLatest]).toEqual([ours, upstreams]);
    expect(latestOf(communityCatalogue(items.toReversed(), 0))).toBe(ours);
  });

  it("survives any other fields", () => {
    const properties = fc.oneof(fc.jsonValue(), fc.record({ publishedDate: fc.jsonValue() }));
    const property = fc.property(fc.array(fc.jsonValue()), properties, (others, properties) => {
      expect(latestOf(communityCatalogue([...others, { name: OLD, properties }], 0))).toBe(OLD);
    });
    fc.assert(property, { seed: 4, numRuns: 200 });
  });
});

describe("the latest version in a shared gallery", () => {
  const definition = findDefinition("2204gen2containerd");
  const row = (version, os = "AKSUbuntu") => ({ os, sku: definition.name, version });

  it.each([
    [
      "comes from the definition's own gallery",
      [row("202601.19.0", "AKSUbuntuEdgeZone"), row("202512.18.0")],
      "202512.18.0",
    ],
    ["is the highest of several", [row("2022.10.03"), row("202512.18.0"), row("202404.09.0")], "202512.18.0"],
    ["is not held back by a malformed row", [row("2o2611.12.0"), null, {}, row("202512.18.0")], "202512.18.0"],
    ["is none without a row", [row("202601.19.0", "AKSAzureLinux")], undefined],
  ])("%s", (_, rows, version) => expect(latestOf(sharedCatalogue(rows, definition, 0))).toBe(version));

  it("is a sound version or none, whatever the rows hold", () => {
    const rows = fc.array(
      fc.oneof(
        fc.jsonValue(),
        fc.jsonValue().map((version) => row(version)),
      ),
    );
    const property = fc.property(rows, (listed) => {
      expect(sharedCatalogue(listed, definition, 0).versions.filter(({ version }) => !isImageVersion(version))).toEqual(
        [],
      );
    });
    fc.assert(property, { seed: 4, numRuns: 200 });
  });
});
