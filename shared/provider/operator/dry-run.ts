import { createHttpHeaders, type PipelinePolicy } from "@azure/core-rest-pipeline";
import type { LaunchPlan } from "../launch/planner.ts";
import type { Operator } from "./operator.ts";

interface RecordedRequest {
  method: string;
  path: string;
  apiVersion: string;
  body: unknown;
}

/** The writes of a launch, exactly as the SDK would send them. None leaves the process, now or later. */
export async function dryRunRequests(
  { arm, builder, planner }: Operator,
  plan: LaunchPlan,
): Promise<RecordedRequest[]> {
  const requests: RecordedRequest[] = [];
  const recorder: PipelinePolicy = {
    name: "dryRun",
    async sendRequest(request, next) {
      if (request.method === "GET") return next(request);
      const { pathname: path, searchParams } = new URL(request.url);
      const apiVersion = searchParams.get("api-version") ?? "";
      requests.push({ method: request.method, path, apiVersion, body: JSON.parse(String(request.body)) });
      return { request, status: 200, headers: createHttpHeaders(), bodyAsText: "{}" };
    },
  };
  arm.compute.pipeline.addPolicy(recorder);

  await builder.createNic(plan.nic);
  await builder.createVm(plan.vm);
  for (const name of planner.extensions)
    await builder.createExtension({ ...plan.vm, joinCommand: plan.joinCommand }, name);
  return requests;
}
