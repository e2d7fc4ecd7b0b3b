import { AzureControl } from "../../../../sandbox/azure/control-client.ts";
import { ask } from "../../../../sandbox/remote.ts";
import type { Context } from "../../../cli/context.ts";
import { folderOf } from "../flags/dir.ts";

/** The simulated Azure of the sandbox that `--dir` names. */
export async function connect(args: { dir?: string }, context: Context): Promise<AzureControl> {
  return new AzureControl((await ask(folderOf(args, context), "describe")).azure);
}

/** Says what was done, or would be. A program that is reading gets the items that it was done to. */
export async function report(context: Context, { dryRun }: { dryRun: boolean }, items: object[], line: string) {
  if (context.isStructured) await context.document({ items });
  else context.line(dryRun ? `${line} (dry run)` : line);
}
