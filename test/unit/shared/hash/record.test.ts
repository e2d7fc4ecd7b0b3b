import { describe, expect, it } from "vitest";
import { Annotation } from "../../../../shared/api/names.ts";
import { launchAnnotations, recordedSpec } from "../../../../shared/hash/record.ts";

const spec = { imageFamily: "Ubuntu", osDiskSizeGB: 128 };
const tagged = { ...spec, tags: { team: "a" } };
const claimWith = (annotations) => ({ metadata: { annotations } });

describe("launchAnnotations", () => {
  it("stamps, and records only the hashed fields", () => {
    expect(launchAnnotations({ spec: tagged })).toEqual({
      [Annotation.classHash]: "11637731675550486674",
      [Annotation.classHashVersion]: "v3",
      [Annotation.classSpec]: '{"osDiskSizeGB":128,"imageFamily":"Ubuntu"}',
    });
  });

  it("gives nothing for a spec that cannot be hashed", () => {
    expect(launchAnnotations({ spec: { futureField: true } })).toEqual({});
  });

  it("stamps without a record when that would crowd the annotations", () => {
    const huge = { kubelet: { allowedUnsafeSysctls: ["a".repeat(40_000)] } };
    expect(Object.keys(launchAnnotations({ spec: huge }))).toEqual([Annotation.classHash, Annotation.classHashVersion]);
  });
});

describe("recordedSpec", () => {
  it.each([
    ["tags at v2", tagged, "v2", tagged],
    ["no tags at v3", tagged, "v3", spec],
    ["every digit", { kubelet: { podPidsLimit: 2n ** 63n - 1n } }, "v3", { kubelet: { podPidsLimit: 2n ** 63n - 1n } }],
    ["an empty spec for none", undefined, "v3", {}],
  ])("gives back %s", (_, launched, version, want) => {
    expect(recordedSpec(claimWith(launchAnnotations({ spec: launched }, version)))).toEqual(want);
  });

  it.each([
    ["an edited record", { [Annotation.classSpec]: '{"osDiskSizeGB":30,"imageFamily":"Ubuntu"}' }],
    ["a record that is not JSON", { [Annotation.classSpec]: "{" }],
    ["a record that is no mapping", { [Annotation.classSpec]: "[]" }],
    ["a record under another hash", { [Annotation.classHash]: "111" }],
    ["a record under a version that we do not know", { [Annotation.classHashVersion]: "v4" }],
    ["a record without a stamp", { [Annotation.classHash]: undefined }],
  ])("does not believe %s", (_, change) => {
    expect(recordedSpec(claimWith({ ...launchAnnotations({ spec }), ...change }))).toBeUndefined();
  });
});
