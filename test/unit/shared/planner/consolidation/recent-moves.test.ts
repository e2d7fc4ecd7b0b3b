import { describe, expect, it } from "vitest";
import {
  RECENT_MOVES_ANNOTATION,
  recentMovesOf,
  reviewMoves,
} from "../../../../../shared/planner/consolidation/recent-moves.ts";
import { DAY, MINUTE, SECOND } from "../../../../../shared/util/clock.ts";
import { namesOf } from "../../../../support/fleet.ts";
import { instanceTypesOf, MemoryCluster } from "../../../../support/memory-cluster.ts";

const backoffMs = 10 * MINUTE;

/** Starts the first move. Its replacements never become nodes. */
function begin(cluster) {
  const [move] = cluster.plan().moves;
  const before = cluster.lists.claims.length;
  cluster.begin(move);
  cluster.remove(namesOf(cluster.lists.claims.slice(before)));
  return move;
}

function learn(cluster) {
  const state = cluster.state();
  const lesson = reviewMoves(state.pools.get("default"), {
    state,
    offerings: cluster.offerings,
    now: cluster.now,
    backoffMs,
  });
  if (lesson) cluster.remember(lesson.recent);
  return lesson?.newHolds.map(({ subject, names }) => `${subject} ${names}`);
}

/** Advances the clock until `isFree`, and returns the whole minutes that took. */
function minutesUntil(cluster, isFree) {
  let minutes = 0;
  for (cluster.now += 2 * SECOND; !isFree() && minutes < 100; minutes += 10) cluster.now += 10 * MINUTE;
  return minutes;
}

function twoNodes() {
  const cluster = new MemoryCluster();
  cluster.addNode("stays", "D2s_v5", [["other", 3, 0.4]]);
  cluster.addNode("goes", "D2s_v5", [["web", 1, 0.5]]);
  return cluster;
}

/** The evicted pods land on a node that provisioning buys. */
function misplace(cluster, move, name, size = "D2s_v5") {
  const successors = cluster.remove(move.claims.map(({ metadata }) => metadata.name));
  cluster.addNode(name, size, [], { bornAt: cluster.now });
  for (const pod of successors) cluster.bind(pod, name);
}

describe("a move that made us buy a node", () => {
  it("keeps its workload in place for a time that doubles", () => {
    const cluster = twoNodes();
    const holds = [1, 2, 3].map((round) => {
      misplace(cluster, begin(cluster), `again-${round}`);
      expect(learn(cluster)).toEqual(["workload default/ReplicaSet/web"]);
      expect(learn(cluster)).toBeUndefined();
      expect(cluster.plan().kept.get(`again-${round}`)).toMatchObject([{ reason: "BackingOff" }]);
      return minutesUntil(cluster, () => cluster.plan().kept.get(`again-${round}`)?.[0].reason !== "BackingOff");
    });
    expect(holds).toEqual([10, 20, 40]);
  });

  it.each([
    ["D2s_v5", []],
    ["D16s_v5", ["other-node"]],
  ])("then holds a %s with a pod of that workload only if the same purchase would undo the saving", (size, removed) => {
    const cluster = twoNodes();
    misplace(cluster, begin(cluster), "bought");
    learn(cluster);
    cluster.addNode("other-node", size, [["web", 1, 0.5]]);
    const moved = cluster.plan().moves.flatMap(({ claims }) => namesOf(claims));
    expect(moved.filter((name) => name !== "stays")).toEqual(removed);
  });

  it("is no failure if the workload has grown meanwhile", () => {
    const cluster = twoNodes();
    misplace(cluster, begin(cluster), "bought");
    cluster.addPods("bought", "web", 2, 0.5);
    expect(learn(cluster)).toBeUndefined();
  });

  it("is no failure if the pods of another workload came first, and took the room", () => {
    const cluster = twoNodes();
    misplace(cluster, begin(cluster), "bought");
    cluster.addPods(undefined, "newcomer", 4, 0.5);
    expect(learn(cluster)).toBeUndefined();
  });

  it("is no failure if most of the saving is left", () => {
    const cluster = new MemoryCluster();
    cluster.addNode("stays", "D2s_v5", [["other", 3, 0.4]]);
    cluster.addNode("goes", "D16s_v5", [["web", 1, 0.5]]);
    misplace(cluster, begin(cluster), "bought");
    expect(learn(cluster)).toBeUndefined();
  });
});

describe("a move that was called off", () => {
  it("may be tried again at once, but after that only in growing intervals", () => {
    const cluster = twoNodes();
    const holds = [1, 2, 3].map(() => {
      begin(cluster);
      expect(learn(cluster)).toEqual(["nodeclaim goes"]);
      return minutesUntil(cluster, () => cluster.plan().kept.get("goes")?.[0].reason !== "BackingOff");
    });
    expect(holds).toEqual([0, 10, 20]);
  });

  it("leaves a sold-out size alone even when Azure's refusal is forgotten", () => {
    const cluster = new MemoryCluster();
    const usual = cluster.instanceTypes;
    cluster.addNode("big", "D16s_v5", [["web", 2, 0.5]]);
    const wanted = () => cluster.plan().moves[0].replacements[0].instanceType.name;
    begin(cluster);
    const reasonFor = ({ name }) => (name === "Standard_D2s_v5" ? "sold out" : undefined);
    cluster.instanceTypes = instanceTypesOf({ market: { unavailable: { reasonFor } } });
    expect(learn(cluster)).toContain("offering Standard_D2s_v5/on-demand");
    cluster.instanceTypes = usual;
    expect(wanted()).toBe("Standard_D4s_v5");
    expect(minutesUntil(cluster, () => wanted() === "Standard_D2s_v5")).toBe(10);
  });
});

describe("a workload that has just reached its layout", () => {
  function settled() {
    const cluster = new MemoryCluster();
    cluster.addNode("big", "D16s_v5", [["web", 6, 0.1]]);
    const [move] = cluster.plan().moves;
    cluster.begin(move);
    const [{ metadata }] = cluster.lists.claims.slice(-1);
    for (const pod of cluster.remove(["big"])) cluster.bind(pod, metadata.name);
    // Room turns up elsewhere, so its new node could go too.
    cluster.addNode("static", "D2s_v5", [], { pool: cluster.addPool("static", { replicas: 1 }) });
    return cluster;
  }

  it("is not moved again for a small saving until half an hour has passed", () => {
    const cluster = settled();
    expect(cluster.plan().moves).toEqual([]);
    expect(cluster.plan({ now: cluster.now + 31 * MINUTE }).moves).toHaveLength(1);
  });

  it("is moved at once if it has been scaled", () => {
    const cluster = settled();
    cluster.lists.pods.pop();
    expect(cluster.plan().moves).toHaveLength(1);
  });
});

describe("the annotation", () => {
  it.each(["", "{", "null", '{"moves":[{}],"holds":{}}'])("counts as none when it is %j", (text) => {
    expect(recentMovesOf({ metadata: { annotations: { [RECENT_MOVES_ANNOTATION]: text } } })).toEqual({
      moves: [],
      holds: {},
    });
  });

  it("stays small, and forgets what is old", () => {
    const cluster = new MemoryCluster();
    cluster.addNode(
      "big",
      "D64s_v5",
      Array.from({ length: 100 }, (_, at) => [`app-${at}`, 1, 0.01]),
    );
    for (let at = 0; at < 100; at++) cluster.addPods("elsewhere", `app-${at}`, 1, 0.01);
    const move = begin(cluster);
    for (let moves = 0; moves < 12; moves++) cluster.begin({ ...move, replacements: [] });
    expect(cluster.pool.metadata.annotations[RECENT_MOVES_ANNOTATION].length).toBeLessThan(20_000);
    learn(cluster);
    cluster.now += 3 * DAY;
    begin(cluster);
    expect(recentMovesOf(cluster.state().pools.get("default"))).toEqual({ moves: [expect.anything()], holds: {} });
  });
});
