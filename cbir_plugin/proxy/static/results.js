// Hits as cards, and the notice that stands in for them.

import { $, fromTemplate, showPicture } from "./dom.js";
import { pageUrl } from "./request.js";

const TITLES = ["title", "name", "label", "caption", "keywords", "description"];
const SIMILARITY = "cbir.similarity";

/** Show why there are no cards, or with no arguments hide that. */
export function showNotice(heading, text, { error = false } = {}) {
  $("#notice").hidden = !heading;
  $("#notice").classList.toggle("error", error);
  $("#notice h3").textContent = heading ?? "";
  $("#notice p").textContent = text ?? "";
  if (!heading) return;
  $("#grid").replaceChildren();
  $("#more").hidden = true;
}

/** A hit's card. Its buttons call `actions.only`, `.like` or `.unlike` with the hit as an example. */
export function card(hit, { index, field }, actions) {
  const node = fromTemplate("#card");
  const { title, facts } = summarise(hit);
  const fields = hit.fields ?? {};
  const picture = fields["cbir.picture"]?.[0];
  const preview = pageUrl("thumbnail", { index, field, id: hit._id, routing: hit._routing, picture });
  const source = { _id: hit._id, _index: hit._index === index ? undefined : hit._index, routing: hit._routing, picture };
  const example = { key: JSON.stringify([hit._index, hit._id, hit._routing]), name: title, source, preview };

  showPicture($("img", node), preview);
  $("h3", node).textContent = $("h3", node).title = title;
  $(".facts", node).textContent = $(".facts", node).title = facts;
  $(".similarity", node).textContent = fields[SIMILARITY]?.[0].toFixed(2) ?? "";
  $(".similarity", node).title = "Similarity to the example. The order also weighs words, and how the results resemble each other.";
  for (const [name, [value]] of Object.entries(fields)) {
    if (name.startsWith(`${SIMILARITY}.`)) $(".breakdown", node).append(part(name.slice(SIMILARITY.length + 1), value));
  }
  const buttons = [[".picture", "Search by", actions.only], [".like", "More like", actions.like], [".unlike", "Less like", actions.unlike]];
  for (const [selector, verb, action] of buttons) {
    $(selector, node).ariaLabel = `${verb} ${title}`;
    $(selector, node).onclick = () => action(example);
  }
  return node;
}

function part(descriptor, similarity) {
  const node = fromTemplate("#part");
  $("dt", node).textContent = $("dt", node).title = descriptor;
  $("dd", node).textContent = similarity.toFixed(2);
  node.style.setProperty("--share", `${similarity * 100}%`);
  return node;
}

/** A title, and a line of the other plain values, for a document whose fields we do not know. */
function summarise(hit) {
  const plain = Object.entries(hit._source ?? {})
    .filter(([, value]) => ["string", "number"].includes(typeof value) && value !== "")
    .map(([name, value]) => [name, String(value).slice(0, 200)]);
  const titled = TITLES.map((wanted) => plain.find(([name]) => name.toLowerCase() === wanted)).find(Boolean);
  const others = plain.filter((entry) => entry !== titled).slice(0, 6);
  const facts = others.map(([name, value]) => (isNaN(value) ? value : `${name} ${value}`)).join(" · ");
  return { title: titled?.[1] ?? hit._id, facts: facts || hit._id };
}
