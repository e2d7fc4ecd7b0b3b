// Two changes to the yaml library that it has no options for. They reach into its internals, so tests pin both.
import { Composer, Lexer } from "yaml";

interface LexerInternals extends Pick<Lexer, "lex"> {
  /** The least indentation with which a line continues the current value. */
  indentNext: number;
  parseQuotedScalar(): Generator<string>;
  parseFlowCollection(): Generator<string>;
}

/** Against the YAML standard, kubectl lets quotes and brackets continue on a line of any indentation. */
export class LenientLexer extends (Lexer as unknown as new () => LexerInternals) {
  override parseQuotedScalar() {
    this.indentNext = 0;
    return super.parseQuotedScalar();
  }

  override parseFlowCollection() {
    this.indentNext = 0;
    return super.parseFlowCollection();
  }
}

type OnError = (source: unknown, code: string, message: string, isWarning?: boolean) => void;

/** Leaves every scalar as text, and records only the first error: a million of them would fill the heap. */
export function createComposer(): Composer {
  const composer = new Composer({ schema: "failsafe", resolveKnownTags: false, uniqueKeys: false });
  const internals = composer as unknown as { onError: OnError };
  const record = internals.onError;
  let hasFailed = false;
  internals.onError = (source, code, message, isWarning) => {
    // kubectl also takes a # straight after a closing quote for a comment.
    if (hasFailed || isWarning || message.startsWith("Comments must be separated")) return;
    hasFailed = true;
    record(source, code, message);
  };
  return composer;
}
