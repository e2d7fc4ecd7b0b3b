// Arguments that name a pool or a class, also as `kubectl get -o name` prints them.
const poolName = (typed: string) => typed.replace(/^nodepools?(\.karpenter\.sh)?\//i, "");
const className = (typed: string) => typed.replace(/^aksnodeclass(es)?(\.karpenter\.azure\.com)?\//i, "");

export const poolNames = { type: "string", array: true, coerce: (typed: string[]) => typed.map(poolName) } as const;
export const classNames = { type: "string", array: true, coerce: (typed: string[]) => typed.map(className) } as const;
export const oneClassName = { type: "string", coerce: className } as const;
