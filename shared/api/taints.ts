import { UNREGISTERED_TAINT } from "./names.ts";

export interface TaintKey {
  key: string;
  effect: string;
}

export const isSameTaint = (a: TaintKey, b: TaintKey): boolean => a.key === b.key && a.effect === b.effect;

/** With any effect: it is softened to NoSchedule just before it is lifted. */
export const isUnregisteredTaint = ({ key }: TaintKey): boolean => key === UNREGISTERED_TAINT.key;
