import { readdirSync, readFileSync } from "node:fs";

/** The licence of every package that went into the bundles, which those licences ask us to pass on. */
export function noticesFor(inputs) {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    const texts = files.map((file) => readFileSync(`${folder}/${file}`, "utf8").trim());
    return [`== ${name} ${version} (${license})`, ...texts].join("\n\n");
  });
  return `${[...new Set(notices)].sort().join("\n\n")}\n`;
}
