/**
 * What the bundles of the npm package and of the single executable have in common.
 * @satisfies {import("esbuild").BuildOptions}
 */
export const bundleOptions = {
  bundle: true,
  minify: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  alias: {
    // Its CommonJS build can be neither shaken nor imported lazily by name.
    yaml: "./node_modules/yaml/browser/index.js",
    "node-fetch": "./scripts/native-fetch.js",
    "string-width": "./scripts/plain-width.js",
  },
  // Bundled CommonJS packages still call require() for Node's own modules.
  banner: { js: 'import{createRequire as __require_}from"node:module";const require=__require_(import.meta.url);' },
  metafile: true,
  logLevel: "warning",
};
