import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { renderTemplates } from "../../shared/chart/template.ts";
import { describeWithHelm, helm, objectsIn } from "../support/chart.ts";
import { scratchFolder } from "../support/run.ts";

const Values = { yes: true, no: false, word: "b", empty: "", items: ["x", "y"], map: { a: 1 }, large: 1_000_000 };
const render = (source) => renderTemplates([source], { Values })[0];

const RENDERED = [
  ["{{ if .Values.no }}a{{ else if .Values.yes }}b{{ else }}c{{ end }}", "b"],
  ["{{ if .Values.no }}a{{ else if .Values.no }}b{{ else }}c{{ end }}d", "cd"],
  ["{{ if .Values.yes }}a{{ else if .Values.yes }}b{{ else }}c{{ end }}", "a"],
  ["{{ with .Values.empty }}a{{ else with .Values.word }}{{ . }}{{ end }}", "b"],
  ['{{ eq .Values.word "a" "b" }} {{ eq .Values.word "a" "c" }}', "true false"],
  ["{{ and .Values.yes .Values.word .Values.no }} {{ or .Values.no .Values.empty .Values.word }}", "false b"],
  ["{{ range .Values.items }}{{ . }}{{ $.Values.word }}{{ else }}none{{ end }}", "xbyb"],
  ["<{{ quote .Values.absent }}{{ .Values.absent }}>", "<>"],
  ['{{ "a\\" b" }}{{/*c*/}}', 'a" b'],
  ["a  {{-\n.Values.word\n-}}  c", "abc"],
  ['{{ .Values.empty | default "d" | printf "%s-%s" "e" }}', "e-d"],
];

it.each(RENDERED)("renders %s", (source, text) => expect(render(source)).toBe(text));

it.each([
  "{{ range $at, $item := .Values.items }}{{ end }}",
  "{{ range .Values.map }}{{ end }}",
  "{{ $a := 1 }}{{ $a = 2 }}",
  "{{ if $a := 1 }}{{ end }}",
  "{{ $absent }}",
  '{{ include "absent" . }}',
  '{{ template "a" . }}',
  '{{ printf "%d" 1 }}',
  '{{ quote "a" "b" }}',
  '{{ (dict "a" 1).a }}',
  '{{ .Values.word "a" }}',
  "{{ .Values.map }}",
  "{{ .Values.large }}",
  "{{ upper .Values.word }}",
  "{{ if .Values.yes }}",
  "{{ end }}",
  "{{ if .Values.yes }}{{ else }}{{ else }}{{ end }}",
])("refuses %s", (source) => expect(() => render(source)).toThrowError("only Helm can render"));

describeWithHelm("Helm", () => {
  it("renders those templates alike", async () => {
    const chart = scratchFolder();
    mkdirSync(join(chart, "templates"));
    writeFileSync(join(chart, "Chart.yaml"), "{apiVersion: v2, name: cases, version: 1.0.0}");
    const lines = RENDERED.map(([source]) => `- '${source}'`);
    writeFileSync(join(chart, "templates/cases.yaml"), ["cases:", ...lines].join("\n"));
    const { stdout, stderr } = await helm(["template", chart], Values);
    expect(objectsIn(stdout)[0]?.cases, stderr).toEqual(RENDERED.map(([, text]) => text));
  });
});
