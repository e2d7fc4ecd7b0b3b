import { printable } from "../../output/text.ts";

/** Markup that is safe to put in a page. Only `html` makes it. */
class Html {
  constructor(readonly markup: string) {}
}

export type { Html };

type Part = Html | string | number | false | undefined | readonly Part[];

const ENTITIES: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };

function render(part: Part): string {
  if (part instanceof Html) return part.markup;
  if (part === undefined || part === false) return "";
  if (typeof part === "object") return part.map(render).join("");
  return printable(String(part)).replace(/[&<>"']/g, (character) => ENTITIES[character] ?? "");
}

/** A template in which every value is text, unless it is itself the result of one. Attributes need their quotes. */
export const html = (strings: TemplateStringsArray, ...parts: Part[]): Html =>
  new Html(strings.map((text, at) => text.replace(/\n\s*/g, "\n") + render(parts[at])).join(""));
