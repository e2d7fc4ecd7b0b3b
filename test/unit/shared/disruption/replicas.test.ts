import { describe, expect, it } from "vitest";
import { Annotation, Label } from "../../../../shared/api/names.ts";
import { chooseSurplus, spread } from "../../../../shared/disruption/replicas.ts";
import { claimAt } from "../../../support/claims.ts";

const inZone = (name, zone) => claimAt(name, "Initialized", { labels: { [Label.zone]: zone } });
const boundFor = (name, zone) => claimAt(name, "", { annotations: { [Annotation.preferredZone]: zone } });

describe("spread", () => {
  it.each([
    ["goes round the zones", 4, ["2", "1", "3"], [], ["1", "2", "3", "1"]],
    ["fills the emptiest first", 3, ["1", "2"], [inZone("a", "1"), inZone("b", "1")], ["2", "2", "1"]],
    ["counts claims that are yet to launch", 1, ["1", "2"], [boundFor("a", "1")], ["2"]],
    ["prefers nothing in a region without zones", 2, [], [], [undefined, undefined]],
  ])("%s", (_, count, zones, staying, want) => expect(spread(count, zones, staying)).toEqual(want));
});

describe("chooseSurplus", () => {
  const names = (claims) => claims.map(({ metadata }) => metadata.name);

  it("takes what matters least first", () => {
    const claims = [
      claimAt("protected", "Initialized", { driftedMinutes: 1 }),
      claimAt("busy", "Initialized"),
      claimAt("light", "Initialized"),
      claimAt("drifted", "Initialized", { driftedMinutes: 1 }),
      claimAt("empty", "Initialized"),
      claimAt("booting", "Launched"),
      claimAt("unlaunched", ""),
    ];
    const pods = { protected: 1, busy: 9, light: 1, drifted: 5 };
    const loadOf = ({ metadata: { name } }) => ({ pods: pods[name] ?? 0, doNotDisrupt: name === "protected" });
    expect(names(chooseSurplus(7, claims, loadOf))).toEqual(names(claims).toReversed());
  });

  it("leaves the zones even", () => {
    const claims = ["1", "2", "2", "2", "3", "3"].map((zone, at) => inZone(`${zone}.${at}`, zone));
    const chosen = chooseSurplus(3, claims, () => ({ pods: 1, doNotDisrupt: false }));
    expect(names(chosen).map((name) => name[0])).toEqual(["2", "2", "3"]);
  });
});
