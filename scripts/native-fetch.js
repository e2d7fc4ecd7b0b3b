// Stands in for node-fetch, which the Kubernetes client imports for calls that we never make.
// The real one loads Node's deprecated punycode module, and newer Nodes print a warning for that.
export function Headers(init) {
  return new globalThis.Headers(init);
}

export default (...args) => fetch(...args);
