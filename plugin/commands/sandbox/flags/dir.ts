import { join, resolve } from "node:path";
import type { Options } from "yargs";
import { cacheFolder } from "../../../../sandbox/binaries/cache.ts";
import { DIR_VARIABLE, Folder } from "../../../../sandbox/runtime/folder.ts";
import { UserError } from "../../../../shared/util/errors.ts";
import type { Context } from "../../../cli/context.ts";

export const dirFlag = {
  dir: {
    type: "string",
    requiresArg: true,
    describe: "The sandbox's folder (default: the one whose env was sourced, else one in ~/.cache)",
  },
} as const satisfies Record<string, Options>;

export function folderOf({ dir }: { dir?: string }, { host: { env } }: Context): Folder {
  if (dir === "") throw new UserError("--dir is empty; give a folder, or leave the flag out");
  return new Folder(resolve(dir ?? (env[DIR_VARIABLE] || join(cacheFolder(env), "sandbox"))));
}
