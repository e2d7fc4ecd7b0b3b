import { afterAll } from "vitest";
import { confineToLoopback } from "./guard.ts";

afterAll(confineToLoopback());
