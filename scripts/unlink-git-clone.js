// For `npm install -g <git URL>`, npm prepares a temporary clone with a second npm. That one inherits --global and
// links the install folder to the clone, so the package is unpacked into a folder that is then deleted.
// This puts a real folder back, once the second npm has finished.
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { basename, join } from "node:path";

const { npm_config_global_prefix: prefix = "", npm_package_name: name = "", _PACOTE_NO_PREPARE_ } = process.env;
const clone = realpathSync(".");
const installed = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules", name);
const isLinkedHere =
  existsSync(installed) && lstatSync(installed).isSymbolicLink() && realpathSync(installed) === clone;

if (basename(clone).startsWith("git-clone") && !_PACOTE_NO_PREPARE_ && isLinkedHere) {
  unlinkSync(installed);
  mkdirSync(installed);
}
