import { documentsOf } from "../../shared/api/manifests/documents.ts";
import { readBounded, STDIN } from "../../shared/api/manifests/files.ts";
import { UserError } from "../../shared/util/errors.ts";
import { isRecord } from "../../shared/util/json.ts";
import type { Context } from "./context.ts";
import { nameOfFile } from "./manifests.ts";

/** The chart values in a file, one layer for each of its documents. */
export async function readValues(path: string, { host }: Context): Promise<unknown[]> {
  const name = nameOfFile(path);
  const bytes = await readBounded(name, path === STDIN ? host.stdin : undefined);
  const documents = [...documentsOf(name, bytes)];
  // What a failed `configure > values.yaml` leaves.
  if (documents.length === 0) throw new UserError(`${name} holds no values; write it again, or leave out -f`);
  return documents.map(({ source, value }) => {
    if (!isRecord(value)) throw new UserError(`${source} is not a map of chart values; see the chart's values.yaml`);
    return value;
  });
}
