// Ties the controls to searches.

import { $, count } from "./dom.js";
import { Examples, colourExample, fileExample } from "./examples.js";
import { watchProgress } from "./progress.js";
import { asCurl, buildSearch, call, pageUrl, searchUrl } from "./request.js";
import { card, showNotice } from "./results.js";

const TYPING_MS = 200;
const seed = Math.floor(Math.random() * 1e6);
const examples = new Examples(() => searchSoon(0));
const actions = {
  only(example) {
    examples.remove();
    examples.add(example);
  },
  like: (example) => examples.add(example),
  unlike: (example) => examples.add(example, false),
};

let targets = [];
let timer;
let running;

const target = () => targets[$("#index").selectedIndex];

function currentSearch() {
  const words = $("#words").value.trim();
  return buildSearch({ ...target(), words, examples: examples.all, share: $("#balance").valueAsNumber, seed });
}

const curl = (options) => asCurl(searchUrl(target().index), currentSearch().body, options);

function showBalance() {
  const share = $("#balance").valueAsNumber;
  const mixed = $("#words").value.trim() && examples.all.some((each) => each.like);
  $("#balance").disabled = !mixed;
  $("#balance").ariaValueText = `${share}% picture`;
  $("#words-share").textContent = mixed ? `Words ${100 - share}%` : "Words";
  $("#picture-share").textContent = mixed ? `Picture ${share}%` : "Picture";
}

function searchSoon(delay) {
  showBalance();
  if (!target()) return;
  running?.abort();
  clearTimeout(timer);
  $("#results").ariaBusy = "true";
  timer = setTimeout(search, delay);
}

/** Replace the results, or with `from` add the next page to them. */
async function search(from = 0) {
  running?.abort();
  const { signal } = (running = new AbortController());
  const { heading, body } = currentSearch();
  $("#results").ariaBusy = "true";
  $("#curl").textContent = curl({ brief: true });
  const started = performance.now();
  const reply = await call(searchUrl(target().index), from ? { ...body, from } : body, signal).catch((error) => error);
  if (signal.aborted) return;
  const elapsed = Math.round(performance.now() - started);
  const hadFocus = document.activeElement.matches("#results button");
  $("#title").textContent = heading;
  if (reply instanceof Error) fail("The search failed", reply);
  else showHits(reply.hits, from, elapsed);
  if (hadFocus) ($("#grid").children[from || -1]?.firstElementChild ?? $("#title")).focus();
}

function showHits({ hits, total }, from, elapsed) {
  const cards = hits.map((hit) => card(hit, target(), actions));
  const shown = from + cards.length;
  $("#results").ariaBusy = "false";
  $("#status").textContent = `${count(shown)} of ${count(total.value)}${total.relation === "eq" ? "" : "+"} · ${elapsed} ms`;
  if (!shown) return showNotice("Nothing found", "Try other words or another picture. New pictures are found once they are described.");
  showNotice();
  if (from) $("#grid").append(...cards);
  else $("#grid").replaceChildren(...cards);
  $("#more").hidden = shown >= total.value;
}

function fail(heading, error) {
  $("#results").ariaBusy = "false";
  $("#status").textContent = "";
  showNotice(heading, error.message, { error: true });
}

function chooseIndex() {
  examples.remove((each) => each.source._id);
  learnAbilities(target());
  const { index, field } = target();
  watchProgress({ index, field }, () => {
    learnAbilities(target());
    if (!$("#notice").hidden) searchSoon(0);
  });
}

/** If this cannot be learnt, words go only to the text fields. */
async function learnAbilities(chosen) {
  const { words } = await call(pageUrl("abilities", { index: chosen.index, field: chosen.field })).catch(() => ({}));
  const changed = Boolean(words) !== Boolean(chosen.readsWords);
  chosen.readsWords = words;
  if (changed && $("#words").value) searchSoon(0);
}

async function listIndices() {
  const index = new URLSearchParams(location.search).get("index");
  const reply = await call(pageUrl("indices", { index })).catch((error) => error);
  $("#title").textContent = "Indices";
  if (reply instanceof Error) return fail("The indices cannot be listed", reply);
  targets = reply.indices;
  const alone = (one) => targets.filter((each) => each.index === one.index).length === 1;
  $("#index").replaceChildren(...targets.map((each) => new Option(alone(each) ? each.index : `${each.index}: ${each.field}`)));
  if (targets.length) return chooseIndex();
  $("#results").ariaBusy = "false";
  showNotice("No index is enabled yet", "Run “cbir enable INDEX --field FIELD”, then try again.");
}

async function addFiles(files) {
  try {
    for (const example of await Promise.all([...files].map(fileExample))) examples.add(example);
  } catch (error) {
    fail("That is not a picture", error);
  }
}

async function copyCurl() {
  if (!target()) return;
  try {
    await navigator.clipboard.writeText(curl());
    $("#copy").textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to pages on HTTPS or on the loopback address.
    $("#request").open = true;
    $("#curl").textContent = curl();
    getSelection().selectAllChildren($("#curl"));
    $("#copy").textContent = "Press Ctrl+C";
  }
  setTimeout(() => ($("#copy").textContent = "Copy as curl"), 2000);
}

$("#index").onchange = chooseIndex;
$("#words").oninput = $("#balance").oninput = () => searchSoon(TYPING_MS);
$("#query").onsubmit = (event) => {
  event.preventDefault();
  searchSoon(0);
};
$("#pick").onclick = () => $("#file").click();
$("#file").onchange = () => addFiles($("#file").files).then(() => ($("#file").value = ""));
$("#colour").onchange = () => examples.add(colourExample($("#colour").value));
$("#copy").onclick = copyCurl;
$("#more").onclick = () => $("#results").ariaBusy === "false" && search($("#grid").children.length);
$("#retry").onclick = () => (target() ? searchSoon(0) : listIndices());
$("#clear").onclick = () => {
  $("#query").reset();
  examples.remove();
};

document.addEventListener("paste", (event) => addFiles(event.clipboardData.files));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") addFiles(event.dataTransfer.files);
  });
}

listIndices();
