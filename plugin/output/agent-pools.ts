import type { AgentPoolItem } from "../../shared/explain/assess/today.ts";
import { armZones } from "../../shared/provider/instance-types/labels.ts";
import { someOf } from "../../shared/util/words.ts";
import type { Column } from "./terminal.ts";
import { hourly } from "./text.ts";

export const AGENT_POOL_COLUMNS: Column<AgentPoolItem>[] = [
  { header: "AGENTPOOL", value: ({ agentPool }) => agentPool },
  { header: "NODES", value: ({ nodes }) => nodes },
  {
    header: "SIZES",
    value: ({ sizes }) =>
      someOf(
        sizes.map((size) => size.replace(/^Standard_/, "")),
        2,
      ) || "-",
  },
  { header: "ZONES", value: ({ zones }) => zones.flatMap(armZones).join() || "-" },
  { header: "SPOT", value: ({ spotPercent }) => `${spotPercent}%` },
  { header: "CPU", value: ({ requestedPercent }) => `${requestedPercent.cpu}%` },
  { header: "MEMORY", value: ({ requestedPercent }) => `${requestedPercent.memory}%` },
  { header: "HOURLY", value: ({ hourlyPrice }) => hourly(hourlyPrice) },
  { header: "STAYS", value: ({ stays }) => stays ?? "-" },
];
