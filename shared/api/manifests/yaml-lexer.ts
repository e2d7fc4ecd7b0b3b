import { CST, Lexer } from "yaml";

const MARKERS: string[] = [CST.DOCUMENT, CST.FLOW_END, CST.SCALAR];

/**
 * The tokens of `text`. Against the YAML standard, kubectl lets quotes and brackets continue on a line of any
 * indentation. The library allows that only at the top level, so each such value gets a new lexer that starts at it.
 */
export function* lexAsKubectl(text: string): Generator<string> {
  let tokens = new Lexer().lex(text);
  let [offset, brackets, isText, isNewLexer] = [0, 0, false, false];
  for (let next = tokens.next(); !next.done; next = tokens.next()) {
    const token: string = next.value;
    const type: string | null = isText ? "text" : CST.tokenType(token);
    const opens = type === "flow-seq-start" || type === "flow-map-start";
    // Quoted text that stops at the end of a line may have been cut short there, and is not a key.
    const mayContinue = opens || (type?.endsWith("quoted-scalar") && text[offset + token.length] === "\n");
    if (mayContinue && brackets === 0 && !isNewLexer) {
      tokens = new Lexer().lex(text.slice(offset));
      tokens.next(); // Its marker for the start of a document.
      isNewLexer = true;
      continue;
    }
    yield token;

    if (isText || !MARKERS.includes(token)) offset += token.length;
    if (opens) brackets++;
    else if (type === "flow-seq-end" || type === "flow-map-end") brackets = Math.max(brackets - 1, 0);
    else if (type === "newline") isNewLexer = false;
    isText = type === "scalar";
  }
}
