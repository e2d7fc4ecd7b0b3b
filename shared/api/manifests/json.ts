import { messageOf } from "../../util/errors.ts";
import { parseJson } from "../../util/json.ts";
import { LIMITS, type Parsed, SyntaxProblem, TOO_DEEP, TOO_MANY_TOKENS } from "./limits.ts";

/** Where the object that opens at `start` closes. Checks the limits on the way, before anything is built. */
function endOfObject(text: string, start: number): number {
  let [depth, tokens, inString] = [0, 0, false];
  for (let index = start; index < text.length; index++) {
    const character = text[index];
    if (character === "\\") index++;
    else if (character === '"') inString = !inString;
    else if (inString) continue;
    else if (character === ",") tokens++;
    else if (character === "{" || character === "[") depth++;
    else if (character === "}" || character === "]") {
      tokens++;
      if (--depth === 0) return index + 1;
    }
    if (depth > LIMITS.depth) throw new SyntaxProblem(TOO_DEEP, index);
    if (tokens > LIMITS.documentTokens) throw new SyntaxProblem(TOO_MANY_TOKENS, index);
  }
  return text.length;
}

/** Where a comment in the style of JavaScript starts, if all that comes before it could be JSON. */
export function firstComment(text: string): number | undefined {
  let inString = false;
  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    if (character === "\\") index++;
    else if (character === '"') inString = !inString;
    else if (inString) continue;
    else if (character === "/") return /[/*]/.test(text.charAt(index + 1)) ? index : undefined;
    else if (!/[\s\d{}[\],:.+\-Etrufalsen]/.test(character)) return undefined;
  }
  return undefined;
}

/** The text is not JSON, which leaves open that it is YAML in flow style. */
export class NotJson extends SyntaxProblem {}

/** Objects one after another, as `jq '.items[]'` prints them. */
export function* parseJsonStream(text: string): Generator<Parsed> {
  const next = /\S/g;
  for (let found = next.exec(text); found; found = next.exec(text)) {
    const offset = found.index;
    if (found[0] !== "{") throw new NotJson("expected a JSON object", offset);
    next.lastIndex = endOfObject(text, offset);
    let value: unknown;
    try {
      value = parseJson(text.slice(offset, next.lastIndex));
    } catch (error) {
      const [, problem = "invalid JSON", position = 0] = /^(.*) at position (\d+)/.exec(messageOf(error)) ?? [];
      throw new NotJson(problem, offset + Number(position));
    }
    yield { value, offset };
  }
}
