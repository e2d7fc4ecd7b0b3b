import { describe, expect, it } from "vitest";
import { podRequests } from "../../../../shared/scheduling/requests.ts";

const container = (cpu, rest = {}) => ({ name: "app", resources: { requests: { cpu } }, ...rest });
const sidecar = (cpu) => container(cpu, { restartPolicy: "Always" });
const resizing = (cpu, reason) => ({
  containerStatuses: [{ name: "app", resources: { requests: { cpu } } }],
  conditions: [{ type: "PodResizePending", status: "True", reason }],
});

describe("podRequests", () => {
  it.each([
    ["adds containers, without a rounding error", { containers: [container("100m"), container("200m")] }, { cpu: 0.3 }],
    [
      "takes the largest init container if it is larger",
      { initContainers: [container("2"), container("3")], containers: [container("1")] },
      { cpu: 3 },
    ],
    [
      "adds sidecars to the containers",
      { initContainers: [sidecar("500m")], containers: [container("1")] },
      { cpu: 1.5 },
    ],
    [
      "adds to an init container only the sidecars before it, and then the overhead",
      {
        initContainers: [container("2"), sidecar("500m"), container("1800m")],
        containers: [container("1")],
        overhead: { cpu: "250m" },
      },
      { cpu: 2.55 },
    ],
    [
      "lets pod-level requests replace the sum, for cores and memory only",
      {
        resources: { requests: { cpu: "4", "ephemeral-storage": "1Gi" } },
        containers: [{ resources: { requests: { cpu: "1", memory: "1Ki" } } }],
      },
      { cpu: 4, memory: 1024 },
    ],
    [
      "takes a limit where a template has no request",
      { containers: [{ resources: { requests: { cpu: "1" }, limits: { cpu: "2", "nvidia.com/gpu": "1" } } }] },
      { cpu: 1, "nvidia.com/gpu": 1 },
    ],
    [
      "takes a pod-level limit where nothing is requested",
      { resources: { limits: { cpu: "2" } }, containers: [{}] },
      { cpu: 2 },
    ],
    ["rounds up to a thousandth of a core", { containers: [container("0.0001")] }, { cpu: 0.001 }],
    ["asks only for a slot when it has no requests", { containers: [{}] }, {}],
  ])("%s", (_, spec, want) => {
    expect(podRequests({ spec })).toEqual({ ...want, pods: 1 });
  });

  it.each([
    ["keeps the old amount while it shrinks", "1", resizing("3"), 3],
    ["takes the new amount while it waits to grow", "3", resizing("1", "Deferred"), 3],
    ["leaves out a growth that is infeasible", "3", resizing("1", "Infeasible"), 1],
  ])("%s", (_, cpu, status, want) => {
    expect(podRequests({ spec: { containers: [container(cpu)] }, status }).cpu).toBe(want);
  });

  it("tells apart pods that share only their containers", () => {
    const containers = [container("1")];
    expect([undefined, { cpu: "1" }].map((overhead) => podRequests({ spec: { containers, overhead } }).cpu)).toEqual([
      1, 2,
    ]);
  });
});
