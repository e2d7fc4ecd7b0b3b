import { readFileSync } from "node:fs";
import { parseJson } from "../../shared/util/json.ts";

export const readJsonLines = (path) => readFileSync(path, "utf8").trim().split("\n").map(parseJson);

/** Specs with the hashes that upstream's Go structs and library gave them. */
export const HASH_VECTORS = readJsonLines(new URL("hash-vectors.jsonl", import.meta.url));

export const vectorSpec = (name) => structuredClone(HASH_VECTORS.find((vector) => vector.name === name).spec);
