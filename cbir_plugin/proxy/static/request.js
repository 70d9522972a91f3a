// What is sent to the proxy. Addresses are relative, so the page works behind a path prefix.

const PAGE_SIZE = 24;

export function pageUrl(route, parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value !== undefined && value !== null);
  return `${route}?${new URLSearchParams(given)}`;
}

export const searchUrl = (index) => new URL(`../${encodeURIComponent(index)}/_search`, location.href).href;

/** The search for some words, examples and a `share` of weight on the picture, with a heading for it. */
export function buildSearch({ field, readsWords, words, examples, share, seed }) {
  const sent = (like) => examples.filter((each) => each.like === like).map((each) => ({ ...each.source, crop: each.crop }));
  const [like, unlike] = [sent(true), sent(false)];
  const text = { simple_query_string: { query: words } };
  const visual = { visual: { field, like, unlike: unlike.length ? unlike : undefined, breakdown: true } };
  const search = (heading, query) => ({ heading, body: { size: PAGE_SIZE, _source: { excludes: [field] }, query } });

  if (like.length && (!words || share === 100)) return search("Closest in appearance", visual);
  if (words && readsWords && !like.length) {
    const shown = { visual: { ...visual.visual, like: { text: words } } };
    return search("Matching or showing the words", { hybrid: { queries: [text, shown] } });
  }
  if (words && (!like.length || share === 0)) return search("Matching the words", text);
  if (words) {
    const weights = [(100 - share) / 100, share / 100];
    return search("Words and appearance together", { hybrid: { queries: [text, visual], weights } });
  }
  const heading = unlike.length ? "Now choose a picture that you do like" : "Choose a picture to find more like it";
  return search(heading, { function_score: { random_score: { seed, field: "_seq_no" } } });
}

/** A shell command. The quoted here-document keeps all text literal, and has no limit on its length. */
export function asCurl(url, body, { brief = false } = {}) {
  const shorten = (key, value) => (key === "image" && value.length > 40 ? `${value.slice(0, 24)}…` : value);
  const json = JSON.stringify(body, brief ? shorten : undefined, 2);
  const address = url.replaceAll("'", "%27");
  return `curl -sS '${address}' \\\n  -H 'Content-Type: application/json' --data-binary @- <<'JSON'\n${json}\nJSON\n`;
}

/** The parsed reply, or an Error whose message names the cause. */
export async function call(url, body, signal) {
  const post = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { signal, ...post }).catch(() => {
    throw new Error("The proxy did not answer. Check that it is still running.");
  });
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const error = reply?.error;
  throw new Error(error?.root_cause?.[0]?.reason ?? error?.reason ?? error ?? `The proxy replied ${response.status}.`);
}
