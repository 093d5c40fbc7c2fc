import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { chip, count, empty, page } from "../lib/parts.js";

/** This number must match the style sheet. */
const HUES = 5;

export async function catalog({ namespace }) {
  const offerings = await list(`namespaces/${namespace}/catalog`);
  const content = offerings.length
    ? h("ul.offerings", offerings.map((offering) => summary(offering, namespace)))
    : h("div.card", empty("box", "Nothing is on offer", "Ask the appliance's owner to allow some offerings for your team."));
  return page("Catalog", "What Moorage can run and look after for you", undefined, content);
}

function monogram(name) {
  const letters = name.includes("-") ? name.split("-").map((word) => word[0]).join("") : name;
  const hue = [...name].reduce((sum, letter) => sum + letter.charCodeAt(0), 0) % HUES;
  return h("span.monogram", { "aria-hidden": "true", "data-hue": hue }, letters.slice(0, 2));
}

function summary({ metadata: { name }, spec }, namespace) {
  const presets = Object.keys(spec.presets ?? {});
  return h(
    "li.card.padded.offering",
    h("div.row", monogram(name), h("h2", name)),
    h("p.muted", spec.description),
    h(
      "div.row.spread",
      h("div.row", chip(spec.channels?.stable ?? spec.versions[0]?.version), presets.length > 0 && chip(count(presets.length, "preset"))),
      h("a.button", { href: `#/${namespace}/catalog/${name}` }, "Install", h("span.unseen", ` ${name}`)),
    ),
  );
}
