// The form that creates an Addon from an offering.

import { get, list, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { chosenClusters, clusterChoices, form, group, nameField } from "../lib/form.js";
import { card, choice, facts, field, page, prose, toast } from "../lib/parts.js";

/** If an offering has more parameters than this, they are collapsed. */
const FEW = 8;

export async function install({ namespace, name }) {
  const offering = `namespaces/${namespace}/catalog/${name}`;
  const [{ spec, allowed }, all] = await Promise.all([get(offering), list(`namespaces/${namespace}/clusters`)]);
  const clusters = all.filter((cluster) => (cluster.metadata.name === "local" ? allowed.local : allowed.ownClusters));
  const secrets = [...new Set([spec, ...Object.values(spec.presets ?? {})].flatMap((part) => part.secretValues ?? []))];
  const paths = (spec.parameters ?? []).filter((path) => !secrets.includes(path));

  async function submit(data) {
    const [addons, own] = [`namespaces/${namespace}/addons`, data.get("name")];
    const wanted = {
      offering: name,
      ...JSON.parse(data.get("version")),
      preset: data.get("preset") ?? undefined,
      clusters: { names: chosenClusters(data) },
      values: values(paths, data),
    };
    const addon = { metadata: { name: own }, spec: wanted };
    const given = secrets.map((path) => ({ targetPath: path, content: data.get(`secret:${path}`) })).filter((one) => one.content);
    if (given.length) {
      // Validate first, so that a refusal leaves no Secret behind. The offering's rules for values are not checked
      // until the Secrets exist.
      wanted.valuesFrom = given.map(({ targetPath }) => ({ kind: "Secret", name: `${own}-to-be-made`, targetPath }));
      await send("POST", `${addons}?dryRun=true`, addon);
      wanted.valuesFrom = await Promise.all(given.map((one) => send("POST", `${addons}/${own}/secrets`, one)));
    }
    await send("POST", addons, addon);
    toast(`Installing ${own}.`);
    location.hash = `#/${namespace}/addons/${own}`;
  }

  const basics = h("div.fields", nameField("Name", name, spec.versions[0]?.chart && "Also the Helm release's name."), versions(spec));
  const about = facts({
    Namespace: spec.namespace ?? name,
    Needs: spec.dependsOn?.join(", "),
    "Waits for": spec.before?.map((check) => check.name).join(", "),
    Leaving: "Release it at any time. It keeps running.",
  });
  const fields = form("Install", submit, basics, presets(spec), clusterChoices(clusters), parameters(paths), secretFields(secrets));
  fields.onchange = ({ target }) => {
    if (["version", "preset"].includes(target.name)) describeParameters(fields, offering, spec);
  };
  describeParameters(fields, offering, spec);
  return page(`Install ${name}`, spec.description, undefined, h("div.columns", fields, card("About", about)));
}

function versions({ channels = {}, versions }) {
  const option = (pick, label, selected) => h("option", { value: JSON.stringify(pick), selected }, label);
  const deprecation = (version) => {
    const date = versions.find((one) => one.version === version)?.deprecated?.date;
    return date ? `, deprecated: supported until ${date}` : "";
  };
  const options = [
    Object.entries(channels).map(([channel, now]) =>
      option({ channel }, `Follow ${channel} (now ${now}${deprecation(now)})`, channel === "stable"),
    ),
    versions.map(({ version, kubernetes }) =>
      option({ version }, version + (kubernetes ? ` (Kubernetes ${kubernetes})` : "") + deprecation(version)),
    ),
  ];
  return field("Version", h("select", { name: "version" }, options), "A channel upgrades by itself.");
}

function presets({ presets = {}, defaultPreset }) {
  const one = ([value, { description }]) => choice({ type: "radio", name: "preset", value, checked: value === defaultPreset }, value, description);
  return Object.keys(presets).length > 0 && group("Preset", h("div.fields", Object.entries(presets).map(one)));
}

function parameters(paths) {
  const hint = prose('Leave one empty for its default. Numbers, `true`, `false`, JSON lists and maps keep their type; `"quotes"` make text.');
  const fields = h("div.fields", paths.map((path) => valueField(path, h("input", { name: `set:${path}`, autocomplete: "off", spellcheck: "false" }))));
  const folded = paths.length > FEW ? h("details", h("summary", `Show all ${paths.length}`), fields) : fields;
  return paths.length > 0 && group("Parameters", h("p.muted.small", hint), folded);
}

/** Shows each parameter's type, default and description, for the chosen version and preset. */
async function describeParameters(fields, offering, { channels }) {
  const query = () => {
    const { version, channel } = JSON.parse(fields.elements.version.value || "{}");
    const chosen = { version: version ?? channels?.[channel], preset: new FormData(fields).get("preset") };
    return new URLSearchParams(Object.entries(chosen).filter(([, value]) => value)).toString();
  };
  const asked = query();
  // The form works without the descriptions, and the appliance checks the values in any case.
  const { parameters } = await get(`${offering}/parameters?${asked}`).catch(() => ({ parameters: [] }));
  if (asked !== query()) return;
  for (const parameter of parameters) {
    const input = fields.elements[`${parameter.secret ? "secret" : "set"}:${parameter.path}`];
    if (!input) continue;
    input.placeholder = typeof parameter.default === "string" ? parameter.default : (JSON.stringify(parameter.default) ?? "");
    input.nextElementSibling.textContent = [accepted(parameter), parameter.description].filter(Boolean).join(" · ");
  }
}

function accepted({ type, enum: choices, minimum, maximum }) {
  const limits = [minimum !== undefined && `at least ${minimum}`, maximum !== undefined && `at most ${maximum}`];
  return choices ? `one of ${choices.join(", ")}` : [type, ...limits].filter(Boolean).join(", ");
}

/** The last element is for the text that `describeParameters` fills in. */
const valueField = (path, control) => field(path, [control, h("span.muted.small")]);

function secretFields(paths) {
  const one = (path) => valueField(path, h("textarea", { name: `secret:${path}`, rows: 2, autocomplete: "off", spellcheck: "false" }));
  return paths.length > 0 && group("Secret values", h("p.muted.small", "Each is kept in a Secret, which viewers cannot read."), paths.map(one));
}

const keysOf = (path) => path.split(/(?<!\\)\./).map((key) => key.replaceAll("\\.", "."));

function values(paths, data) {
  const tree = Object.create(null);
  for (const path of paths) {
    const text = data.get(`set:${path}`).trim();
    if (!text) continue;
    const keys = keysOf(path);
    const parent = keys.slice(0, -1).reduce((node, key) => (node[key] ??= Object.create(null)), tree);
    parent[keys.at(-1)] = typed(path, text);
  }
  return tree;
}

/** As with `--set`, only integers are parsed as numbers, so that a tag such as 1.10 stays a string. */
function typed(path, text) {
  if (!/^(true|false|null|0|-?[1-9]\d{0,14}|["[{].*)$/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`\`${path}\` is not valid JSON: ${error.message}`);
  }
}
