// The simulator's figures for the recorded traces, so that a change which loses the lead over upstream is seen at once.
import { expect, it } from "vitest";
import { packingWorld, playTrace } from "../simulation/traces.ts";
import { describeWithReferenceData, referenceJson } from "../support/reference-data.ts";

describeWithReferenceData("our rules", () => {
  it.each(["wave", "bursts"])("play %s for a tenth less than upstream did, with fewer evictions", (name) => {
    const ours = playTrace(packingWorld(), referenceJson(`traces/${name}.json`));
    const [upstream] = referenceJson("traces/results.json")[name].upstream;
    expect(ours.meanHourlyPrice).toBeLessThan(0.9 * upstream.meanHourlyPrice);
    expect(ours.evictions).toBeLessThan(upstream.evictions);
    expect(ours.shareWhollyOnOneNode).toBeLessThan(0.02);
  });
});
