// What lies behind the text: a tint under each source word, and threads to the strongest.
// Nothing here changes the text's layout, so a long text does not have to be laid out again.

import { $ } from "./elements.js";

/** `word` is an element. `sources` are {range, weight}, strongest first, and the first `tied` get a thread. */
export function draw(word, sources, tied) {
  const frame = $("drawing").getBoundingClientRect();
  const boxes = (thing) =>
    [...thing.getClientRects()].map(({ x, y, width, height }) => new DOMRect(x - frame.x, y - frame.y, width, height));
  const [from] = boxes(word);
  const shapes = sources.flatMap(({ range, weight }, rank) => {
    const parts = boxes(range); // several, if the word is broken over lines
    const threads = from && parts.length && rank < tied ? [thread(from, parts[0], weight)] : [];
    return [...threads, ...parts.map((box) => tint(box, weight))];
  });
  $("drawing").replaceChildren(...shapes);
}

export function erase() {
  $("drawing").replaceChildren();
}

function tint({ x, y, width, height }, weight) {
  const opacity = 0.85 * Math.sqrt(weight); // as in `regard view`: most weights are small
  return shape("rect", { x: x - 2, y, width: width + 4, height, rx: 4, opacity });
}

/** A curve that hangs between two words, or rises from one to the other where the panes are stacked. */
function thread(from, to, weight) {
  const stacked = $("answer").offsetTop > $("given").offsetTop;
  const [x1, x2] = [from, to].map(({ x, width }) => x + width / 2);
  const y1 = stacked ? from.top : from.bottom, y2 = to.bottom;
  const sag = 30 + Math.hypot(x2 - x1, y2 - y1) / 9;
  return shape("path", {
    d: `M${x1} ${y1}C${x1} ${stacked ? y1 - sag : y1 + sag} ${x2} ${y2 + sag} ${x2} ${y2}`,
    "stroke-width": 0.75 + 2.5 * weight,
    opacity: 0.16 + 0.32 * weight,
  });
}

function shape(tag, attributes) {
  const made = document.createElementNS($("drawing").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
