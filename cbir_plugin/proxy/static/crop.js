// A crop over a picture, by pointer or keyboard: [left, top, width, height] as fractions of the picture.

const SMALLEST = 0.05;
const STEP = 0.05;
const FIRST = [0.2, 0.2, 0.6, 0.6];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const round = (value) => Math.round(value * 1000) / 1000;

/** The nearest crop that lies inside the picture. */
function fit([left, top, width, height]) {
  [width, height] = [width, height].map((side) => round(clamp(side, SMALLEST, 1)));
  return [round(clamp(left, 0, 1 - width)), round(clamp(top, 0, 1 - height)), width, height];
}

/** Let `frame` edit a crop, which `box` outlines. Gives the function that shows one. */
export function cropEditor(frame, box, onChange) {
  let current;
  let start;

  function draw(crop) {
    box.hidden = !crop;
    ["left", "top", "width", "height"].forEach((side, at) => (box.style[side] = crop ? `${crop[at] * 100}%` : ""));
  }

  function point(event) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [clamp((event.clientX - left) / width, 0, 1), clamp((event.clientY - top) / height, 0, 1)];
  }

  function dragged(event) {
    const [x, y] = point(event);
    const [width, height] = [Math.abs(x - start[0]), Math.abs(y - start[1])];
    if (Math.max(width, height) < SMALLEST) return current;
    return fit([Math.min(x, start[0]), Math.min(y, start[1]), width, height]);
  }

  frame.onpointerdown = (event) => {
    if (event.button !== 0) return;
    start = point(event);
    frame.setPointerCapture(event.pointerId);
  };
  frame.onpointermove = (event) => start && draw(dragged(event));
  frame.onpointerup = (event) => {
    const crop = start ? dragged(event) : current;
    if (crop !== current) onChange(crop);
  };
  frame.onlostpointercapture = () => {
    start = undefined;
    draw(current);
  };
  frame.onkeydown = (event) => {
    if (event.key === "Escape" && current) onChange(undefined);
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [x, y] = ARROWS[event.key].map((sign) => sign * STEP);
    const change = event.shiftKey ? [0, 0, x, y] : [x, y, 0, 0];
    onChange(current ? fit(current.map((value, at) => value + change[at])) : FIRST);
  };

  return (crop) => draw((current = crop));
}
