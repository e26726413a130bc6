// The pointer, the keys and the buttons.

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
  const holder = byId(id);
  const under = (event) => drawn[id]?.at(event);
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
  const parts = id === "grid" ? [] : [headName(map, layer, headAt)];
  if (id === "steps") parts.push(`token ${query}`);
  const kind = map.kind === "weights" ? [] : [KINDS[map.kind]];
  const name = [id, map.kind, ...parts].join(" ").toLowerCase().replace(/\W+/g, "-");
  saveFigure(drawn[id].node, [readable(content.title), ...kind, ...parts].join(" · "), name, scene.theme);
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
  for (const button of document.querySelectorAll("[data-save]")) {
    button.addEventListener("click", () => save(button.dataset.save));
  }
  Object.keys(FIGURES).forEach(listenTo);
  document.addEventListener("keydown", onKey);
  prefersDark.addEventListener("change", () => choose({ theme: prefersDark.matches ? DARK : LIGHT }, true));

  let width = document.body.clientWidth;
  let waiting;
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
