// Lets `npm test` and `npm run demo` work on a fresh clone, and after a pull that changed a version.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const manifestIn = (folder) => JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
const isInstalled = ([name, version]) =>
  existsSync(`node_modules/${name}/package.json`) && manifestIn(`node_modules/${name}`).version === version;

if (!Object.entries(manifestIn(".").devDependencies).every(isInstalled)) {
  console.error("Installing dependencies with npm ci");
  // `npm install -g <git URL>` passes its global flag and prefix down to this script.
  const flags = ["--include=dev", "--global=false", "--prefix=.", "--ignore-scripts", "--no-audit", "--no-fund"];
  const { status } = spawnSync("npm", ["ci", ...flags], { stdio: ["ignore", 2, 2] });
  process.exit(status ?? 1);
}
