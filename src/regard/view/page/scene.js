// What is chosen, the ways to change it, and what is then drawn again.

// Each takes the scene and a width. It gives its `node`; `at(event)`, which says what lies under the pointer;
// and `mark(focus)`, which shows a choice without drawing all again.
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

/** A frame that is folded away has no width until it is opened. */
function widthOf(id) {
  return byId(id).clientWidth || 400;
}

/** Change the scene, and draw what depends on the change. With `anew`, everything. */
function choose(changes, anew = false) {
  const before = { ...scene };
  const changed = (...names) => anew || names.some((name) => scene[name] !== before[name]);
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
  byId("zoom").hidden = !canZoom(scene.map, widthOf("heat-map"));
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
    drawn[id] = id === "steps" && !scene.head.queries ? null : draw(scene, widthOf(id));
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
  for (const figure of Object.values(drawn)) {
    figure?.mark({ ...focus, column: found?.column, pointed: Boolean(found) });
  }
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
  const { map, tag } = scene;
  const count = map.heads.length;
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

/** Go to the head that links the chosen query most to the chosen key, or else to its strongest. */
function findHeads() {
  const { map, query } = scene;
  const key = scene.key ?? ranked(rowOf(scene.head.weights, query))[0];
  const links = linksOf(map, query, key);
  choose({ key, links, tag: null, ...placeOf(map, ranked(links)[0]) });
}

const toggleTheme = () => choose({ theme: scene.theme === DARK ? LIGHT : DARK }, true);
const toggleZoom = () => choose({ zoomed: !scene.zoomed });
