// Those of Helm's template functions that our chart uses. Each does what Helm's does, or refuses its arguments.
import { parse, stringify } from "yaml";
import { valueAt } from "../util/json.ts";

export function onlyHelm(what: string): never {
  throw new Error(`the chart uses ${what}, which only Helm can render`);
}

/** Go's truth: a value is false when it is zero or empty. */
export const isSet = (value: unknown): boolean =>
  value && typeof value === "object" ? Object.keys(value).length > 0 : Boolean(value);

export const fieldOf = (value: unknown, name: string): unknown => valueAt(value, [name]);

/** Go has notations of its own for maps, lists, fractions and large numbers. */
export function printed(value: unknown): string {
  const isPlain = typeof value === "number" ? /^-?\d{1,6}$/.test(String(value)) : typeof value !== "object";
  return isPlain || value === null ? String(value ?? "") : onlyHelm(`${JSON.stringify(value)} as text`);
}

const text = (value: unknown): string =>
  typeof value === "string" ? value : onlyHelm(`${value} in place of a string`);

function printf(format: unknown, ...values: unknown[]): string {
  const [first = "", ...rest] = text(format).split("%s");
  if (rest.length !== values.length || [first, ...rest].some((part) => part.includes("%")))
    onlyHelm(`printf "${format}"`);
  return first + rest.map((part, at) => text(values[at]) + part).join("");
}

export type TemplateFunction = [least: number, most: number, call: (...args: never[]) => unknown];

const firstThat =
  (isWanted: boolean) =>
  (...values: unknown[]) =>
    values.find((value, at) => isSet(value) === isWanted || at === values.length - 1);

/** By name, with how many arguments each takes. */
export const FUNCTIONS: Record<string, TemplateFunction> = {
  and: [1, Infinity, firstThat(false)],
  or: [1, Infinity, firstThat(true)],
  not: [1, 1, (value: unknown) => !isSet(value)],
  eq: [2, Infinity, (value: unknown, ...others: unknown[]) => others.includes(value)],
  default: [2, 2, (fallback: unknown, value: unknown) => (isSet(value) ? value : fallback)],
  get: [2, 2, (map: unknown, key: unknown) => fieldOf(map, text(key)) ?? ""],
  list: [0, Infinity, (...items: unknown[]) => items],
  concat: [0, Infinity, (...lists: unknown[][]) => lists.flat()],
  dict: [
    0,
    Infinity,
    (...items: unknown[]) => Object.fromEntries(items.flatMap((key, at) => (at % 2 ? [] : [[key, items[at + 1]]]))),
  ],
  printf: [1, Infinity, printf],
  quote: [1, 1, (value: unknown) => (value === undefined || value === null ? "" : JSON.stringify(printed(value)))],
  nindent: [2, 2, (width: number, lines: unknown) => `\n${text(lines)}`.replaceAll("\n", `\n${" ".repeat(width)}`)],
  fromYaml: [1, 1, (yaml: unknown) => parse(text(yaml), { version: "1.1" })],
  toYaml: [
    1,
    1,
    (value: unknown) => stringify(value ?? null, { version: "1.1", aliasDuplicateObjects: false }).trimEnd(),
  ],
  urlParse: [1, 1, (url: unknown) => ({ hostname: new URL(text(url)).hostname })],
};
