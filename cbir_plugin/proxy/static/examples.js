// The pictures and colours to compare with. Each is { key, name, source, preview, like, crop }, where `source`
// is the example as the query language writes it.

import { cropEditor } from "./crop.js";
import { $, fromTemplate, showPicture } from "./dom.js";

export class Examples {
  all = [];
  #selected;
  #onChange;
  #showCrop = cropEditor($("#frame"), $("#crop"), (crop) => this.#crop(crop));

  constructor(onChange) {
    this.#onChange = onChange;
    $("#frame img").onerror = () => ($("#editor").hidden = true);
    $("#uncrop").onclick = () => {
      this.#crop(undefined);
      $("#frame").focus();
    };
  }

  /** Add an example, in place of any with the same key. */
  add(example, like = true) {
    this.#keep((each) => each.key !== example.key);
    this.all.push({ ...example, like });
    if (example.preview && like) this.#selected = this.all.at(-1);
    this.#changed();
  }

  /** Drop the examples for which `unwanted` holds: by default, all. */
  remove(unwanted = () => true) {
    this.#keep((each) => !unwanted(each));
    this.#changed();
  }

  #keep(wanted) {
    for (const each of this.all) if (!wanted(each) && each.source.image) URL.revokeObjectURL(each.preview);
    this.all = this.all.filter(wanted);
  }

  #crop(crop) {
    this.#selected.crop = crop;
    this.#changed();
  }

  #changed() {
    this.#draw();
    this.#onChange();
  }

  #draw() {
    if (!this.all.includes(this.#selected)) this.#selected = this.all.find((each) => each.preview);
    $("#editor").hidden = !this.#selected;
    if (this.#selected) $("#frame img").src = this.#selected.preview;
    $("#uncrop").hidden = !this.#selected?.crop;
    this.#showCrop(this.#selected?.crop);

    const buttons = () => [...$("#examples").querySelectorAll("button")];
    const focused = buttons().indexOf(document.activeElement);
    $("#examples").replaceChildren(...this.all.map((each) => this.#row(each)));
    if (focused >= 0) (buttons()[focused] ?? $("#pick")).focus();
  }

  #row(example) {
    const row = fromTemplate("#example");
    row.classList.toggle("unlike", !example.like);
    $(".name", row).textContent = example.crop ? `Part of ${example.name}` : example.name;
    if (example.preview) showPicture($("img", row), example.preview);
    else $("img", row).remove();
    $(".swatch", row).style.background = example.source.color ?? "";

    $(".select", row).ariaCurrent = String(example === this.#selected);
    $(".select", row).onclick = () => {
      if (!example.preview) return $("#colour").click();
      this.#selected = example;
      this.#draw();
    };
    $(".sense", row).textContent = example.like ? "Like" : "Unlike";
    $(".sense", row).title = "Switch between like and unlike";
    $(".sense", row).onclick = () => {
      example.like = !example.like;
      this.#changed();
    };
    $(".remove", row).ariaLabel = `Remove ${example.name}`;
    $(".remove", row).onclick = () => this.remove((each) => each === example);
    return row;
  }
}

export const colourExample = (color) => ({ key: "colour", name: color, source: { color } });

/** A file's own bytes are sent, so the proxy reads formats that the browser cannot show. */
export function fileExample(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.onload = () => {
      const preview = URL.createObjectURL(file);
      resolve({ key: preview, name: file.name, source: { image: reader.result.split(",")[1] ?? "" }, preview });
    };
    reader.readAsDataURL(file);
  });
}
