export interface TaintKey {
  key: string;
  effect: string;
}

export const isSameTaint = (a: TaintKey, b: TaintKey): boolean => a.key === b.key && a.effect === b.effect;
