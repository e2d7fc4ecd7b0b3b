import { accessSync, constants } from "node:fs";
import { delimiter, resolve } from "node:path";

export const pathFolders = (env: NodeJS.ProcessEnv): string[] => env.PATH?.split(delimiter).filter(Boolean) ?? [];

/** The executable files called `name` in `folders`, in order. */
export function executablesIn(folders: string[], name: string): string[] {
  return folders.map((folder) => resolve(folder, name)).filter(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
