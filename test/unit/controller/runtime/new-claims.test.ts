import { beforeEach, expect, it } from "vitest";
import { NewClaims } from "../../../../controller/runtime/new-claims.ts";
import { MINUTE } from "../../../../shared/util/clock.ts";
import { fakeClock } from "../../../support/fake-clock.ts";

const claim = (name) => ({ metadata: { name } });
let stored, cached, lists, answer, hear, clock, newClaims;

/** The watch delivers all that is stored. */
function catchUp() {
  cached = [...stored];
  for (const each of cached) hear(each);
}

async function look() {
  const before = lists;
  const names = (await newClaims.all()).map(({ metadata }) => metadata.name);
  return { names, listed: lists > before };
}

beforeEach(() => {
  [stored, cached, lists, answer, clock] = [[], [], 0, async (created) => created, fakeClock()];
  const client = {
    create: (draft) => stored.push(draft) && answer(draft),
    wholeList: async () => ++lists && { items: [...stored] },
  };
  const cache = {
    list: () => cached,
    get: (name) => cached.find(({ metadata }) => metadata.name === name),
    onChange: (handler) => (hear = handler),
  };
  newClaims = new NewClaims(client, cache, clock);
});

it("lists for as long as the cache lacks a claim that it has created, and no longer", async () => {
  await newClaims.create(claim("a"));
  for (const _ of [1, 2]) expect(await look()).toEqual({ names: ["a"], listed: true });
  catchUp();
  expect(await look()).toEqual({ names: ["a"], listed: false });
});

it("does not wait for one that went before the cache had heard of it", async () => {
  await newClaims.create(claim("a"));
  stored = [];
  expect([await look(), await look()].map(({ listed }) => listed)).toEqual([true, false]);
});

it("lists while a create is unanswered", async () => {
  answer = () => new Promise(() => {});
  void newClaims.create(claim("a"));
  expect(await look()).toEqual({ names: ["a"], listed: true });
});

it.each([
  ["at the start of a term", () => newClaims.beginTerm()],
  ["after a lost answer", () => expect(newClaims.create(claim("late"))).rejects.toThrow("lost")],
])("finds a claim that is stored late %s, though the watch has stalled", async (_, cause) => {
  answer = () => Promise.reject(new Error("lost"));
  await cause();
  stored = [];
  expect(await look()).toEqual({ names: [], listed: true });
  stored.push(claim("late"));
  await clock.advance(60 * MINUTE);
  for (const _ of [1, 2]) expect(await look()).toEqual({ names: ["late"], listed: true });
  catchUp();
  expect(await look()).toEqual({ names: ["late"], listed: false });
});
