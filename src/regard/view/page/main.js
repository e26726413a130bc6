// What is chosen, and how the pointer and the keys change it.

const FIGURES = {
  text: drawText,
  grid: drawGrid,
  "heat-map": drawHeatMap,
  lines: drawLines,
  steps: drawSteps,
};
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

// `layer` and `headAt` are places in the map's lists, and `head` holds the numbers found there.
const scene = {
  key: null,
  tag: null,
  links: null,
  zoomed: false,
  allKeys: false,
  theme: prefersDark.matches ? DARK : LIGHT,
};
const drawn = {};
const lastChoices = new Map(); // of each kind of attention, to come back to

/** The query whose strongest link is most worth a look: between words, and not just to a neighbour. */
function tellingQuery(map, weights) {
  const isWord = (token) => !token.special && /^\p{L}/u.test(token.label);
  const [asks, answers] = [map.queries.map(isWord), map.keys.map(isWord)];
  const worth = (i) =>
    greatest(
      rowOf(weights, i).map((w, j) => (answers[j] && j > 0 && (map.crosses || Math.abs(i - j) > 1) ? w : 0)),
    );
  return ranked(asks.map((word, i) => (word ? worth(i) * Math.log(map.end[i] - map.first[i]) : -1)))[0];
}

function openMap(map) {
  if (scene.map) lastChoices.set(scene.map, { layer: scene.layer, headAt: scene.headAt, query: scene.query });
  let choice = lastChoices.get(map);
  if (!choice) {
    const { layer, headAt } = placeOf(map, map.opening);
    choice = { layer, headAt, query: tellingQuery(map, headOf(map, layer, headAt).weights) };
  }
  choose({ map, ...choice, key: null, tag: null, zoomed: false });
}

/** Change the scene, and draw what depends on the change. With `anew`, everything. */
function choose(changes, anew = false) {
  const changed = (...names) =>
    anew || names.some((name) => name in changes && changes[name] !== before[name]);
  const before = { ...scene };
  Object.assign(scene, changes);
  const newHead = changed("map", "layer", "headAt");
  if (newHead) scene.head = headOf(scene.map, scene.layer, scene.headAt);
  if (changed("map")) showMap(scene);
  if (!anew && changed("map", "query", "key", "tag") && !changes.links) scene.links = null;
  document.documentElement.classList.toggle("dark", scene.theme === DARK);
  show("theme", scene.theme === DARK ? "Light" : "Dark");
  pressOnly("tags", scene.tag);
  showLinks(scene);
  showHead(scene);
  showSteps(scene);
  byId("zoom").hidden = !canZoom(scene.map, byId("heat-map").clientWidth);
  byId("zoom").setAttribute("aria-pressed", (scene.zoomed &&= !byId("zoom").hidden));

  const stale = {
    text: changed("map"),
    grid: changed("map"),
    "heat-map": newHead || changed("zoomed") || (scene.zoomed && changed("query", "key")),
    lines: newHead || (isTooLongForLines(scene.map) && changed("query")),
    steps: newHead || changed("query", "allKeys"),
  };
  for (const [id, draw] of Object.entries(FIGURES)) {
    if (!stale[id]) continue;
    drawn[id] = id === "steps" && !scene.head.queries ? null : draw(scene, byId(id).clientWidth);
    show(id, drawn[id]?.node);
  }
  show("lines-note", drawn.lines.note);
  point(null);
}

/** Show for now what is under the pointer, or with null what is chosen. */
function point(found) {
  const { layer, headAt, tag, links, query, key } = scene;
  const focus = {
    layer,
    head: headAt,
    tag,
    links,
    query: found?.query ?? query,
    key: found ? (found.key ?? null) : key,
  };
  for (const figure of Object.values(drawn))
    figure?.mark({ ...focus, column: found?.column, pointed: Boolean(found) });
  showStatus(scene, focus.query, focus.key);
}

function moveToken(step) {
  choose({ query: clamp(scene.query + step, 0, scene.map.queries.length - 1) });
}

function moveKey(step) {
  const strongest = ranked(rowOf(scene.head.weights, scene.query))[0];
  choose({ key: scene.key === null ? strongest : clamp(scene.key + step, 0, scene.map.keys.length - 1) });
}

function moveLayer(step) {
  choose({ layer: clamp(scene.layer + step, 0, scene.map.layers.length - 1) });
}

/** While a tag is chosen, to the next head that has it, in whatever layer. */
function moveHead(step) {
  const { map, tag } = scene,
    count = map.heads.length;
  if (!tag) return choose({ headAt: clamp(scene.headAt + step, 0, columnsOf(map) - 1) });
  const here = scene.layer * count + Math.min(scene.headAt, count - 0.5);
  const tagged = [...map.cells.keys()].filter((at) => map.cells[at].tags.includes(tag));
  const next = step > 0 ? tagged.find((at) => at > here) : tagged.findLast((at) => at < here);
  if (next !== undefined) choose(placeOf(map, next));
}

/** Also go to the head that has the tag most clearly, unless the chosen one has it. */
function filterBy(tag) {
  const { map } = scene;
  if (tag === scene.tag) return choose({ tag: null });
  if (cellOf(map, scene.layer, scene.headAt)?.tags.includes(tag)) return choose({ tag });
  const best = ranked(map.cells.map((cell) => cell.shares[tag]))[0];
  choose({ tag, ...placeOf(map, best) });
}

/** Go to the head that gives the most weight to the chosen pair, or without a key to the query's strongest. */
function findHeads() {
  const { map, query } = scene,
    key = scene.key ?? ranked(rowOf(scene.head.weights, query))[0];
  const links = linksOf(map, query, key);
  choose({ key, links, tag: null, ...placeOf(map, ranked(links)[0]) });
}

const toggleTheme = () => choose({ theme: scene.theme === DARK ? LIGHT : DARK }, true);
const toggleZoom = () => choose({ zoomed: !scene.zoomed });
const moveAlongText = (step) => moveToken(directionOf(scene.map.queries) === "rtl" ? -step : step);

// For each figure, what the arrows up and down do, and those to the left and right.
const ARROWS = {
  text: [moveToken, moveAlongText],
  grid: [moveLayer, moveHead],
  "heat-map": [moveToken, moveKey],
  lines: [moveToken, moveKey],
  steps: [moveToken],
};
const ARROW_STEPS = {
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  ArrowLeft: [1, -1],
  ArrowRight: [1, 1],
  Home: [0, -Infinity],
  End: [0, Infinity],
};
const LETTERS = {
  l: moveLayer,
  h: moveHead,
  t: moveToken,
  a: (step) => openMap(content.maps.at((content.maps.indexOf(scene.map) + step) % content.maps.length)),
  f: findHeads,
  z: toggleZoom,
  d: toggleTheme,
  escape: () => choose({ tag: null, key: null, links: null }),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const [axis, arrowStep] = ARROW_STEPS[event.key] ?? [];
  const act = ARROWS[event.target.id]?.[axis] ?? LETTERS[event.key.toLowerCase()];
  if (!act) return;
  event.preventDefault();
  showTip(null);
  act(arrowStep ?? (event.shiftKey ? -1 : 1));
}

function listenTo(id) {
  const holder = byId(id),
    under = (event) => drawn[id]?.at(event);
  holder.addEventListener("pointermove", (event) => {
    const found = under(event);
    if (id !== "grid") point(found ?? {});
    showTip(found?.tip, event);
  });
  holder.addEventListener("pointerleave", () => {
    point(null);
    showTip(null);
  });
  holder.addEventListener("click", (event) => {
    const found = under(event);
    if (!found) return;
    if (id === "grid") choose({ layer: found.layer, headAt: found.head });
    else choose({ query: found.query ?? scene.query, key: found.key ?? null });
  });
}

function save(id) {
  const { map, layer, headAt, query } = scene;
  const parts = [id !== "grid" && headName(map, layer, headAt), id === "steps" && `token ${query}`].filter(
    Boolean,
  );
  const caption = [readable(content.title), map.kind !== "weights" && KINDS[map.kind], ...parts].filter(
    Boolean,
  );
  const name = [id, map.kind, ...parts].join(" ").toLowerCase().replace(/\W+/g, "-");
  saveFigure(drawn[id].node, caption.join(" · "), name, scene.theme);
}

function start() {
  for (const map of content.maps) {
    [map.queries, map.keys] = [map.queryTokens, map.keyTokens].map((tokens) =>
      fitLabels(describeTokens(tokens)),
    );
  }
  show(
    "warnings",
    content.warnings.map((warning) => element("p", { class: "warning" }, `Warning: ${readable(warning)}`)),
  );
  show(
    "kinds",
    content.maps.map((map) => element("button", { type: "button", value: map.kind }, KINDS[map.kind])),
  );
  byId("kinds").hidden = content.maps[0].kind === "weights";
  openMap(content.maps.at(-1));

  const onButton = (id, act) =>
    byId(id).addEventListener(
      "click",
      ({ target }) => target.closest("button") && act(target.closest("button").value),
    );
  onButton("kinds", (kind) => openMap(content.maps.find((map) => map.kind === kind)));
  onButton("tags", filterBy);
  onButton("find", findHeads);
  onButton("found", (at) => choose(placeOf(scene.map, Number(at))));
  onButton("theme", toggleTheme);
  onButton("zoom", toggleZoom);
  onButton("all-keys", () => choose({ allKeys: !scene.allKeys }));
  for (const button of document.querySelectorAll("[data-save]"))
    button.addEventListener("click", () => save(button.dataset.save));
  Object.keys(FIGURES).forEach(listenTo);
  document.addEventListener("keydown", onKey);
  prefersDark.addEventListener("change", () => choose({ theme: prefersDark.matches ? DARK : LIGHT }, true));

  let width = document.body.clientWidth,
    waiting;
  new ResizeObserver(() => {
    clearTimeout(waiting);
    if (width === document.body.clientWidth) return;
    waiting = setTimeout(() => {
      width = document.body.clientWidth;
      choose({}, true);
    }, 80);
  }).observe(document.body);
}

start();
