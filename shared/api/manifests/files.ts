import { createReadStream, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UserError } from "../../util/errors.ts";
import { inMib, LIMITS } from "./limits.ts";

export const STDIN = "-";

const REASONS: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  EACCES: "permission denied",
  EISDIR: "it is a folder",
};

export const unreadable = (path: string, error: unknown): UserError =>
  error instanceof UserError
    ? error
    : new UserError(`cannot read ${path}: ${REASONS[(error as NodeJS.ErrnoException).code ?? ""] ?? messageOf(error)}`);

/** Links to folders are not followed, so a loop of them cannot hold us. */
export function filesIn(folder: string, recursive: boolean): string[] {
  const entries = readdirSync(folder, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return recursive ? filesIn(path, recursive) : [];
    return /\.(json|yaml|yml)$/.test(entry.name) ? [path] : [];
  });
}

/** The files that one `-f` names. */
export function filesAt(path: string, recursive: boolean): string[] {
  if (path === STDIN) return [path];
  if (/^https?:\/\//.test(path)) throw new UserError(`${path} is a URL; download it, or pipe it to -f -`);
  try {
    if (!statSync(path).isDirectory()) return [path];
    const files = filesIn(path, recursive);
    if (files.length > 0) return files;
    throw new UserError(`${path} has no .yaml, .yml or .json file${recursive ? "" : "; -R also reads its subfolders"}`);
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** Reads as a stream, because a pipe has no size to check beforehand. */
export async function readBounded(name: string, stdin?: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stdin ?? createReadStream(name)) {
      size += chunk.length;
      if (size > LIMITS.fileBytes) throw new UserError(`${name} is larger than ${inMib(LIMITS.fileBytes)}; split it`);
      chunks.push(chunk);
    }
  } catch (error) {
    throw unreadable(name, error);
  }
  return Buffer.concat(chunks);
}
