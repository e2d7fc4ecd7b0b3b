export const MIB = 2 ** 20;
export const GIB = 2 ** 30;
export const GB = 10 ** 9;
