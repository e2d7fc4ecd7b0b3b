import { createHash } from "node:crypto";

/** Seeded choices. Each actor has dice of its own, so that its choices do not depend on how fast the others run. */
export function diceFor(seed: number, actor: string) {
  let throws = 0;
  const fraction = () => createHash("sha256").update(`${seed} ${actor} ${throws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (least: number, most: number) => least + Math.floor(fraction() * (most - least + 1));
  return {
    between,
    pick: <T>(choices: readonly T[]): T => choices[between(0, choices.length - 1)],
    /** Every card once in each round, without end. */
    *deal<T>(cards: readonly T[]): Generator<T> {
      for (;;) {
        const deck = [...cards];
        while (deck.length > 0) yield* deck.splice(between(0, deck.length - 1), 1);
      }
    },
  };
}
