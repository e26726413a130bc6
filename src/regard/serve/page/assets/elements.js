export const $ = (id) => document.getElementById(id);

/** A new element. Strings among its children become text, never markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Like replaceChildren(...children), which overflows the stack with a book's worth of words. */
export function fill(parent, children) {
  const all = new DocumentFragment();
  for (const child of children) all.append(child);
  parent.replaceChildren(all);
}

export function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Tell a screen reader. */
export function say(words) {
  $("spoken").textContent = words;
}
