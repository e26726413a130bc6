// The translation's words, and the source words that the chosen one attended to.

import { $, element, fill } from "./elements.js";

const MOST_NAMED = 4; // The weaker source words are tinted, but get no line and no figure.

// The server counts code points and JavaScript counts UTF-16 units, so texts are cut as arrays of characters.
let source = [];
let words = []; // {node, sources}, in the translation's order
let chosen = -1;

export function showWords(sourceText, translation, alignment) {
  source = [...sourceText];
  words = [];
  fill($("result"), pieces([...translation], alignment, (text, { sources }) => {
    const node = element("span", { className: "word" }, text);
    node.dataset.index = words.push({ node, sources }) - 1;
    return node;
  }));
  $("previous").hidden = $("next").hidden = !words.length;
  chooseWord(-1);
}

/** The source has changed, so the offsets into it no longer hold. */
export function forgetWords() {
  chooseWord(-1);
  words = [];
}

/** The characters as strings, with `wrap(text, span)` for each of the spans, which are in order. */
function* pieces(characters, spans, wrap) {
  let at = 0;
  for (const span of spans) {
    const start = Math.max(at, span.start);
    if (start > at) yield characters.slice(at, start).join("");
    at = Math.max(start, span.end);
    yield wrap(characters.slice(start, at).join(""), span);
  }
  if (at < characters.length) yield characters.slice(at).join("");
}

function chooseWord(index) {
  words[chosen]?.node.classList.remove("chosen");
  chosen = index;
  const word = words[index];
  if (!word) {
    $("mirror").textContent = $("text").value;
    $("weights").replaceChildren();
    $("threads").replaceChildren();
    return;
  }
  word.node.classList.add("chosen");
  const marks = tint(word.sources);
  const named = word.sources.slice(0, MOST_NAMED).map((span) => ({ mark: marks.get(span), weight: span.weight }));
  $("threads").replaceChildren(...named.map(({ mark, weight }) => thread(word.node, mark, weight)));
  $("weights").replaceChildren(
    element("bdi", {}, word.node.textContent),
    named.length ? " attended to " : " has no source word to show",
    ...named.map(figure),
  );
}

function tint(spans) {
  const marks = new Map();
  fill($("mirror"), pieces(source, [...spans].sort((a, b) => a.start - b.start), (text, span) => {
    const mark = element("mark", {}, text);
    mark.style.setProperty("--strength", Math.sqrt(span.weight)); // as in `regard view`: most weights are small
    marks.set(span, mark);
    return mark;
  }));
  return marks;
}

function figure({ mark, weight }) {
  const made = element("span", { className: "weight" }, element("bdi", {}, mark.textContent), ` ${Math.round(100 * weight)}% `);
  made.style.setProperty("--weight", weight);
  return made;
}

/** A curve that hangs between two words, or rises from one to the other where the panes are stacked. */
function thread(word, mark, weight) {
  const frame = $("threads").getBoundingClientRect();
  const [from, to] = [word, mark].map((node) => node.getClientRects()[0]);
  const stacked = $("answer").offsetTop > $("given").offsetTop;
  const [x1, x2] = [from, to].map((box) => box.left + box.width / 2 - frame.left);
  const y1 = (stacked ? from.top - 3 : from.bottom + 3) - frame.top, y2 = to.bottom - frame.top;
  const sag = 30 + Math.hypot(x2 - x1, y2 - y1) / 9;
  const path = document.createElementNS($("threads").namespaceURI, "path");
  path.setAttribute("d", `M${x1} ${y1}C${x1} ${stacked ? y1 - sag : y1 + sag} ${x2} ${y2 + sag} ${x2} ${y2}`);
  path.setAttribute("stroke-width", 0.75 + 2.5 * weight);
  path.setAttribute("opacity", 0.16 + 0.32 * weight);
  return path;
}

function moveTo(index) {
  chooseWord(Math.max(0, Math.min(index, words.length - 1)));
  words[chosen]?.node.scrollIntoView({ block: "nearest" });
}

function point({ target }) {
  const index = Number(target.dataset.index);
  if (words[index] && index !== chosen) chooseWord(index);
}

function press(event) {
  if (event.shiftKey || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") return chooseWord(-1);
  const right = getComputedStyle($("result")).direction === "rtl" ? -1 : 1;
  const index = { ArrowRight: chosen + right, ArrowLeft: chosen - right, Home: 0, End: Infinity }[event.key];
  if (index === undefined) return;
  event.preventDefault();
  moveTo(index);
}

$("result").addEventListener("pointerover", point);
$("result").addEventListener("keydown", press);
$("result").addEventListener("focus", () => chosen < 0 && $("result").matches(":focus-visible") && moveTo(0));
$("result").addEventListener("pointerleave", ({ pointerType }) => {
  if (pointerType === "mouse" && document.activeElement !== $("result")) chooseWord(-1); // A click keeps the word.
});
$("text").addEventListener("focus", () => chooseWord(-1));
// A screen reader keeps the arrow keys to itself.
$("previous").addEventListener("click", () => moveTo(chosen - 1));
$("next").addEventListener("click", () => moveTo(chosen + 1));
addEventListener("resize", () => chooseWord(chosen));
