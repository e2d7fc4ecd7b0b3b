// Pods that come just after consolidation has chosen a node for deletion.
import { describe, expect, it } from "vitest";
import { transitionOf } from "../../shared/api/conditions.ts";
import { HOUR, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { CAPACITY_TYPE, expression, SIZE, ZONE, ZONES } from "../support/scheduling/objects.ts";
import { apply, emptyWorld, entriesOf, pool, run, START, scale, unbound, workload } from "./scenario.ts";

const requirements = [expression(SIZE, "In", "Standard_D8s_v5"), expression(CAPACITY_TYPE, "In", "on-demand")];
const pools = [pool("general", { template: { requirements } })];
const inZone = (at) => ({ nodeSelector: { [ZONE]: ZONES[at] } });

describe.each([
  ["Empty", []],
  ["Underutilized", [apply(workload("small", 2, { cpu: "500m", ...inZone(0) }), 20 * MINUTE)]],
])("a node that is about to be deleted as %s", (cause, others) => {
  // Two nodes with a pod of five cores each, of which one pod then leaves.
  const events = [apply(workload("web", 2, { cpu: "5", ...inZone(0) })), ...others, scale("web", 1, HOUR)];
  const play = (...more) => run(emptyWorld({ pools }), [...events, ...more], { forMs: HOUR + 20 * MINUTE });
  const [chosen] = entriesOf(play(), "deleted");
  const justAfter = transitionOf(chosen.claim, "DisruptionReason") - START + SECOND;

  function outcomeOf(...more) {
    const timeline = play(...more);
    const count = (type) => entriesOf(timeline, type).filter(({ at }) => at > START + HOUR).length;
    return {
      deleted: count("deleted"),
      launched: count("launched"),
      unbound: unbound(timeline.world).length,
    };
  }

  it("stays for a pod that has room nowhere else, and nothing is bought", () => {
    expect(chosen.cause).toBe(cause);
    expect(outcomeOf(scale("web", 2, justAfter))).toEqual({ deleted: 0, launched: 0, unbound: 0 });
  });

  it("takes its share of a burst, and only the rest is bought for", () => {
    expect(outcomeOf(scale("web", 4, justAfter))).toEqual({ deleted: 0, launched: 2, unbound: 0 });
  });

  it.each([
    ["has room on another node", { cpu: "100m" }, { launched: 0, unbound: 0 }],
    ["needs another zone", { cpu: "5", ...inZone(1) }, { launched: 1, unbound: 0 }],
    ["fits no node", { cpu: "50" }, { launched: 0, unbound: 1 }],
  ])("still goes if the new pod %s", (_, spec, expected) => {
    expect(outcomeOf(apply(workload("new", 1, spec), justAfter))).toEqual({ deleted: 1, ...expected });
  });
});
