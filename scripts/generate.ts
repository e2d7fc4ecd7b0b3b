// Writes the files that derive from the source. With --check it writes nothing, and fails if any is stale.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { stringify } from "yaml";
import { customResourceDefinitions } from "../shared/api/crds.ts";

const crdFiles = customResourceDefinitions.map((crd) => ({
  path: `manifests/crds/${crd.spec.group}_${crd.spec.names.plural}.yaml`,
  // kubectl reads YAML 1.1, where words such as "True" and "no" need quotes.
  content: `# Generated from shared/api by \`npm run generate\`. Do not edit.\n${stringify(crd, {
    version: "1.1",
    aliasDuplicateObjects: false,
    lineWidth: 0,
  })}`,
}));

const stale = crdFiles.filter(({ path, content }) => !existsSync(path) || readFileSync(path, "utf8") !== content);
for (const { path, content } of stale) {
  if (process.argv.includes("--check")) {
    console.error(`${path} is stale: run \`npm run generate\``);
    process.exitCode = 1;
  } else {
    writeFileSync(path, content);
    console.log(`wrote ${path}`);
  }
}
