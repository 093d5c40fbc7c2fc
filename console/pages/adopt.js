// The form for taking over a Helm release that someone else installed.

import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { chosenClusters, clusterChoices, form, nameField } from "../lib/form.js";
import { card, field, page } from "../lib/parts.js";
import { perform } from "./actions.js";

export async function adopt({ namespace }) {
  const [offerings, clusters] = await Promise.all([list(`namespaces/${namespace}/catalog`), list(`namespaces/${namespace}/clusters`)]);

  function submit(data) {
    const name = data.get("name");
    const body = { offering: data.get("offering"), clusters: chosenClusters(data), targetNamespace: data.get("target").trim() || undefined };
    const then = () => (location.hash = `#/${namespace}/addons/${name}`);
    return perform("adopt", { path: `namespaces/${namespace}/addons/${name}`, name, body, then });
  }

  const options = [h("option", { value: "" }, "Choose one"), offerings.map((one) => h("option", one.metadata.name))];
  const basics = h(
    "div.fields",
    nameField("Release name", "", "As `helm list` shows it."),
    field("Offering", h("select", { name: "offering", required: true }, options), "What it is a release of."),
    field("Release namespace", h("input", { name: "target" }), "Only if several have a release of this name."),
  );
  const about = h("p.padded.muted", "Its live version and values become the add-on's, so nothing restarts. You see the plan before anything changes.");
  const content = h("div.columns", form("Show the plan", submit, basics, clusterChoices(clusters)), card("About", about));
  return page("Adopt a release", "Hand Moorage a Helm release that already runs", undefined, content);
}
