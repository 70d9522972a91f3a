// Shows how far a backfill has come, for as long as it moves.

import { $, count } from "./dom.js";
import { call, pageUrl } from "./request.js";

const EVERY_MS = 2000;
const PATIENCE = 30;

let watching;

/** Follow `target` in place of any earlier one, and call `onFinish` if a backfill ends meanwhile. */
export async function watchProgress(target, onFinish) {
  watching?.abort();
  const { signal } = (watching = new AbortController());
  let before;
  for (let still = 0; still < PATIENCE; still++) {
    const counts = await call(pageUrl("progress", target), undefined, signal).catch(() => null);
    if (signal.aborted) return;
    $("#progress").hidden = !counts?.pending;
    if (!counts?.pending) return counts && before && onFinish();
    const done = counts.documents - counts.pending;
    Object.assign($("#progress progress"), { max: counts.documents, value: done });
    $("#progress span").textContent = `${count(done)} of ${count(counts.documents)} described`;
    if (counts.pending !== before) still = 0;
    before = counts.pending;
    await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
  }
}
