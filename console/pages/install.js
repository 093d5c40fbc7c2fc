// The form that turns an offering into an Addon.

import { get, list, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { chosenClusters, clusterChoices, form, group, nameField } from "../lib/form.js";
import { card, choice, facts, field, page, prose, toast } from "../lib/parts.js";

/** More parameters than this are folded away. */
const FEW = 8;

export async function install({ namespace, name }) {
  const [{ spec }, clusters] = await Promise.all([get(`catalog/${name}`), list(`namespaces/${namespace}/clusters`)]);

  async function submit(data) {
    const wanted = {
      offering: name,
      ...JSON.parse(data.get("version")),
      preset: data.get("preset") ?? undefined,
      clusters: { names: chosenClusters(data) },
      values: values(spec.parameters ?? [], data),
    };
    const addon = { apiVersion: "moorage.dev/v1alpha1", kind: "Addon", metadata: { name: data.get("name") }, spec: wanted };
    await send("POST", `namespaces/${namespace}/addons`, addon);
    toast(`Installing ${addon.metadata.name}.`);
    location.hash = `#/${namespace}/addons/${addon.metadata.name}`;
  }

  const basics = h("div.fields", nameField("Name", name, "Also the Helm release's name."), versions(spec));
  const about = facts({
    Namespace: spec.namespace ?? name,
    Needs: spec.dependsOn?.join(", "),
    "Waits for": spec.before?.map((check) => check.name).join(", "),
    Leaving: "Release it at any time. It keeps running.",
  });
  const fields = form("Install", submit, basics, presets(spec), clusterChoices(clusters), parameters(spec.parameters ?? []));
  return page(`Install ${name}`, spec.description, undefined, h("div.columns", fields, card("About", about)));
}

function versions({ channels = {}, versions }) {
  const option = (pick, label, selected) => h("option", { value: JSON.stringify(pick), selected }, label);
  const options = [
    Object.entries(channels).map(([channel, now]) => option({ channel }, `Follow ${channel} (now ${now})`, channel === "stable")),
    versions.map(({ version, kubernetes }) => option({ version }, version + (kubernetes ? ` (Kubernetes ${kubernetes})` : ""))),
  ];
  return field("Version", h("select", { name: "version" }, options), "A channel upgrades by itself.");
}

function presets({ presets = {}, defaultPreset }) {
  const one = ([value, { description }]) => choice({ type: "radio", name: "preset", value, checked: value === defaultPreset }, value, description);
  return Object.keys(presets).length > 0 && group("Preset", h("div.fields", Object.entries(presets).map(one)));
}

function parameters(paths) {
  const hint = prose('Leave one empty for its default. Numbers, `true`, `false`, JSON lists and maps keep their type; `"quotes"` make text.');
  const fields = h("div.fields", paths.map((path) => field(path, h("input", { name: `set:${path}`, autocomplete: "off", spellcheck: "false" }))));
  const folded = paths.length > FEW ? h("details", h("summary", `Show all ${paths.length}`), fields) : fields;
  return paths.length > 0 && group("Parameters", h("p.muted.small", hint), folded);
}

function values(paths, data) {
  const tree = Object.create(null);
  for (const path of paths) {
    const text = data.get(`set:${path}`).trim();
    if (!text) continue;
    const keys = path.split(/(?<!\\)\./).map((key) => key.replaceAll("\\.", "."));
    const parent = keys.slice(0, -1).reduce((node, key) => (node[key] ??= Object.create(null)), tree);
    parent[keys.at(-1)] = typed(path, text);
  }
  return tree;
}

/** As with `--set`, only whole numbers are numbers, so that a tag such as 1.10 stays as it is. */
function typed(path, text) {
  if (!/^(true|false|null|0|-?[1-9]\d{0,14}|["[{].*)$/.test(text)) return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`\`${path}\` is not valid JSON: ${error.message}`);
  }
}
