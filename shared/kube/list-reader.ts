// The API server's cache answers a list in one piece, and 150,000 pods are more JSON than fits in a string.
import { parseJson } from "../util/json.ts";

const ITEMS = '"items":[';
const METADATA = '"metadata":';
/** Few enough items that they are garbage before V8 moves them to the old generation. */
const BATCH_LENGTH = 2 ** 19;

/** Parses a list while it arrives, and keeps of each item only what `trim` returns. */
export async function readList<T>(chunks: AsyncIterable<string>, trim: (item: T) => T, batchLength = BATCH_LENGTH) {
  const items: T[] = [];
  let [head, text, wanted] = ["", "", batchLength];
  for await (const chunk of chunks) {
    text += chunk;
    if (text.length < wanted) continue;
    if (!head && text.includes(ITEMS)) {
      head = text.slice(0, text.indexOf(ITEMS) + ITEMS.length);
      text = text.slice(head.length);
    }
    const batch = head ? wholeItemsOf<T>(text) : undefined;
    for (const item of batch?.items ?? []) items.push(trim(item));
    text = batch?.rest ?? text;
    wanted = batch ? text.length + batchLength : 2 * text.length;
  }
  const list = parseJson(head + text) as { items: T[] | null };
  return { ...list, items: items.concat((list.items ?? []).map(trim)) };
}

/** All items of a list open alike, as in `{"metadata":`. So may an object inside one, but a cut there does not parse. */
function wholeItemsOf<T>(text: string): { items: T[]; rest: string } | undefined {
  const opening = text.slice(0, text.indexOf(METADATA) + METADATA.length);
  const cut = text.lastIndexOf(`,${opening}`);
  if (cut < 0) return undefined;
  try {
    return { items: parseJson(`[${text.slice(0, cut)}]`) as T[], rest: text.slice(cut + 1) };
  } catch {
    return undefined;
  }
}
