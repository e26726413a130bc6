// The translation's words, and the source words that the chosen one attended to.

import { draw, erase } from "./drawing.js";
import { $, element, fill } from "./elements.js";

const MOST_NAMED = 4; // The weaker source words are tinted, but get no thread and no figure.

let words = []; // {node, sources}, in the translation's order
let chosen = -1;

export function showWords(source, translation, alignment) {
  forgetWords();
  const inSource = unitOffsets(source), inTranslation = unitOffsets(translation);
  const pieces = [];
  let at = 0;
  for (const { start, end, sources } of alignment) {
    const node = element("span", { className: "word" }, translation.slice(inTranslation[start], inTranslation[end]));
    node.dataset.index = words.length;
    words.push({ node, sources: sources.map((span) => [inSource[span.start], inSource[span.end], span.weight]) });
    pieces.push(translation.slice(at, inTranslation[start]), node);
    at = inTranslation[end];
  }
  fill($("result"), [...pieces, translation.slice(at)].filter(Boolean));
  $("previous").hidden = $("next").hidden = !words.length;
}

/** The source has changed, so the offsets into it no longer hold. */
export function forgetWords() {
  chooseWord(-1);
  words = [];
  $("mirror").textContent = $("text").value;
}

/** The server counts code points and JavaScript counts UTF-16 units, of which an emoji has two. */
function unitOffsets(text) {
  const offsets = [0];
  for (const character of text) offsets.push(offsets.at(-1) + character.length);
  return offsets;
}

function chooseWord(index) {
  words[chosen]?.node.classList.remove("chosen");
  chosen = index;
  const word = words[index];
  if (!word) {
    $("weights").replaceChildren();
    return erase();
  }
  const sources = word.sources.map(([start, end, weight]) => {
    const range = new Range();
    range.setStart($("mirror").firstChild, start);
    range.setEnd($("mirror").firstChild, end);
    return { range, weight };
  });
  draw(word.node, sources, MOST_NAMED);
  word.node.classList.add("chosen");
  $("weights").replaceChildren(
    element("bdi", {}, word.node.textContent),
    sources.length ? " attended to " : " has no source word to show",
    ...sources.slice(0, MOST_NAMED).map(figure),
  );
}

function figure({ range, weight }) {
  const share = ` ${Math.round(100 * weight)}% `;
  const made = element("span", { className: "weight" }, element("bdi", {}, range.toString()), share);
  made.style.setProperty("--weight", weight);
  return made;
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
