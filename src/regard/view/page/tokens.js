// Tokens as people read them. They only ever reach the page as text nodes.

// Control codes, lone surrogates, direction overrides and what XML forbids.
const UNSEEN = /[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const SPECIAL = /^(<.+>|\[.+\])$/;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const WITHOUT_SPACES = /[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}]/u;

function readable(text) {
  const code = (character) => character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return text.replace(UNSEEN, (character) => ESCAPES[character] ?? `<U+${code(character)}>`);
}

/**
 * A model's tokens begin with a space where a word begins, and `label` marks the rest of a word with a dot.
 * If none does, as in a list of words, each stands apart.
 */
function describeTokens(tokens) {
  const hasSpaces = tokens.some((token) => token.startsWith(" "));
  const texts = tokens.map((token) => readable(token).trim() || "␣".repeat(token.length) || "∅");
  return texts.map((text, i) => {
    const special = SPECIAL.test(text);
    const spaced = !hasSpaces || tokens[i].startsWith(" ") || special || SPECIAL.test(texts[i - 1] ?? "");
    const continues =
      i > 0 && !spaced && /[\p{L}\p{N}\p{M}]$/u.test(texts[i - 1]) && /^[\p{L}\p{N}\p{M}]/u.test(text);
    return { text, special, spaced, label: continues && !WITHOUT_SPACES.test(text) ? `·${text}` : text };
  });
}

function directionOf(tokens) {
  const words = tokens.filter((token) => !token.special && /\p{L}/u.test(token.text));
  return 2 * words.filter((token) => RIGHT_TO_LEFT.test(token.text)).length > words.length ? "rtl" : "ltr";
}
