import { type Alias, Composer, type CST, isAlias, isScalar, isSeq, type ParsedNode, Parser, type YAMLMap } from "yaml";
import { isRecord } from "../../util/json.ts";
import { inMib, LIMITS, type Parsed, SyntaxProblem, TOO_DEEP, TOO_LONG, TOO_MANY_TOKENS } from "./limits.ts";
import { lexAsKubectl } from "./yaml-lexer.ts";
import { scalarValue } from "./yaml-scalar.ts";

/** Checks the limits while parsing, so that a document past them is never held in memory. */
function* boundedSyntaxTrees(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let [tokens, length] = [0, 0];
  for (const token of lexAsKubectl(text)) {
    length += token.length;
    if (length > LIMITS.yamlDocumentBytes) throw new SyntaxProblem(TOO_LONG, parser.offset);
    if (++tokens > LIMITS.documentTokens) throw new SyntaxProblem(TOO_MANY_TOKENS, parser.offset);
    if (parser.stack.length > LIMITS.depth) throw new SyntaxProblem(TOO_DEEP, parser.offset);
    for (const tree of parser.next(token)) {
      if (tree.type === "error") throw new SyntaxProblem(tree.message, tree.offset);
      if (tree.type === "document") [tokens, length] = [0, 0];
      yield tree;
    }
  }
  yield* parser.end();
}

/** Turns the documents of one file into values. An alias shares its anchor's value, and is charged for its size. */
class Converter {
  readonly #anchors = new Map<string, { value: unknown; bytes: number }>();
  #aliasBytes = 0;

  document(root: ParsedNode | null): unknown {
    this.#anchors.clear();
    return this.#value(root);
  }

  #value(node: ParsedNode | null): unknown {
    if (node === null) return null;
    if (isAlias(node)) return this.#expand(node);
    const before = this.#aliasBytes;
    let value: unknown;
    if (isScalar(node)) value = scalarValue(node);
    else if (isSeq(node)) value = node.items.map((item) => this.#value(item as ParsedNode));
    else value = this.#mapping(node);
    const bytes = 1 + node.range[1] - node.range[0] + this.#aliasBytes - before;
    if (node.anchor) this.#anchors.set(node.anchor, { value, bytes });
    return value;
  }

  #expand({ source, range: [offset] }: Alias.Parsed): unknown {
    const anchor = this.#anchors.get(source);
    if (!anchor) throw new SyntaxProblem(`*${source} has no finished anchor before it; quote it if it is text`, offset);
    this.#aliasBytes += anchor.bytes;
    if (this.#aliasBytes <= LIMITS.aliasBytes) return anchor.value;
    throw new SyntaxProblem(`its aliases expand to more than ${inMib(LIMITS.aliasBytes)}`, offset);
  }

  /** As in kubectl, whatever comes last wins: a repeated key, and also a `<<` that follows the key it holds. */
  #mapping({ items, range }: YAMLMap.Parsed): Record<string, unknown> {
    return Object.fromEntries(
      items.flatMap((pair) => {
        const offset = pair.key?.range[0] ?? range[0];
        const [key, value] = [this.#value(pair.key), this.#value(pair.value)];
        if (typeof key === "object") {
          throw new SyntaxProblem("a key must be text; if this is a Helm template, render it first", offset);
        }
        if (key !== "<<" || !isScalar(pair.key) || pair.key.type !== "PLAIN") return [[String(key), value] as const];
        const merged = [value].flat();
        if (!merged.every(isRecord)) throw new SyntaxProblem("<< can merge only mappings", offset);
        return merged.reverse().flatMap((each) => Object.entries(each));
      }),
    );
  }
}

/** The library builds an Error for every fault, and a stack trace for each of a million would fill the heap. */
function withoutStackTraces<T>(work: () => T): T {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return work();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function* parseYamlStream(text: string): Generator<Parsed> {
  const converter = new Converter();
  // Scalars stay text here, for `scalarValue` to read by kubectl's rules.
  const composer = new Composer({ schema: "failsafe", resolveKnownTags: false, uniqueKeys: false });
  const documents = composer.compose(boundedSyntaxTrees(text));
  for (;;) {
    const { done, value } = withoutStackTraces(() => documents.next());
    if (done) return;
    // kubectl needs no space between a closing quote and a comment.
    const error = value.errors.find(({ code, pos }) => code !== "MISSING_CHAR" || text[pos[0]] !== "#");
    if (error) throw new SyntaxProblem(error.message, error.pos[0]);
    yield { value: converter.document(value.contents), offset: (value.contents ?? value).range[0] };
  }
}
