// Documents' text reaches the page only through textContent and attributes, so it is never parsed as markup.

export const $ = (selector, within = document) => within.querySelector(selector);

export const fromTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

export const count = (number) => number.toLocaleString("en");

/** Show `address` in an image, which hides itself if the browser cannot load it. */
export function showPicture(image, address) {
  image.onerror = () => (image.hidden = true);
  image.src = address;
}
