import type { SettingsTable } from "../../shared/settings.ts";

export const nodeClassSettings = {} satisfies SettingsTable;
