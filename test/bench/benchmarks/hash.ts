import assert from "node:assert/strict";
import { hashClassSpec } from "../../../shared/hash/hash.ts";
import { vectorSpec } from "../../support/hash-vectors.ts";
import { plainClassHash } from "../../support/plain-hash.ts";
import { atLeast, type Row } from "../report.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

export async function hash(): Promise<Row[]> {
  // No two are alike, so that remembering an answer would not help.
  const specs = Array.from({ length: 2000 }, (_, at) => ({ ...vectorSpec("whole/typical"), osDiskSizeGB: 30 + at }));
  const ourHash = (spec) => hashClassSpec(spec, "v3").hash;
  const plainHash = (spec) => plainClassHash(spec, "v3");
  assert.deepEqual(specs.map(ourHash), specs.map(plainHash));

  const rateOf = (hashOf) => async () => ({ rate: (1000 * specs.length) / (await elapsedMs(() => specs.map(hashOf))) });
  const { ours, plain } = await interleave(
    { rounds: 15, warmUps: 3 },
    { ours: rateOf(ourHash), plain: rateOf(plainHash) },
  );
  return [{ work: "hash a spec", unit: "/s", figure: ours.rate, baseline: plain.rate, goal: atLeast(8) }];
}
