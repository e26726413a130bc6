// Queries on the left, keys on the right, and a line as heavy as each weight.

const MOST_LINES = 1200;
const FAINTEST_LINE = 0.02; // of the head's greatest weight

/** The least weight that gets a line while no token is chosen. */
function lineThreshold({ data }, most) {
  const strong = data.filter((weight) => weight > FAINTEST_LINE * most);
  return strong.length > MOST_LINES ? strong.sort()[strong.length - MOST_LINES] : FAINTEST_LINE * most;
}

function drawLines(scene, width) {
  const { map, theme, head: { weights } } = scene;
  const count = Math.max(weights.rows, weights.columns), pitch = clamp(Math.floor(510 / count), 15, 30), top = 22;
  const from = widest(map.queries) + 10, numbers = 32;
  const to = Math.max(from + 50, Math.min(width, 520) - widest(map.keys) - 10 - numbers);
  // The shorter side is spread over the height of the longer, unless that would part its words too far.
  const pitchOf = (rows) => Math.min((pitch * count) / rows, 2 * pitch);
  const [queryPitch, keyPitch] = [pitchOf(weights.rows), pitchOf(weights.columns)];
  const yOfQuery = (i) => top + (i + 0.5) * queryPitch, yOfKey = (j) => top + (j + 0.5) * keyPitch;
  const most = greatest(weights.data) || 1, threshold = lineThreshold(weights, most);

  function line(query, key, strength) {
    const middle = (from + to) / 2, [a, b] = [yOfQuery(query), yOfKey(key)].map((y) => y.toFixed(1));
    const d = `M${from} ${a}C${middle} ${a} ${middle} ${b} ${to} ${b}`;
    return shape("path", { d, "stroke-width": 0.5 + 4 * strength, "stroke-opacity": 0.08 + 0.87 * strength ** 0.7 });
  }

  const strokes = { fill: "none", "stroke-linecap": "round" };
  const all = shape("g", { ...strokes, stroke: theme.line, opacity: 0.5 });
  for (let at = 0; at < weights.data.length; at++) {
    const weight = weights.data[at];
    if (weight > threshold) all.append(line(Math.floor(at / weights.columns), at % weights.columns, weight / most));
  }
  const own = shape("g"), small = { fill: theme.muted, "font-size": 10 };
  const queryLabels = map.queries.map((token, i) => words(token.short, from - 9, yOfQuery(i), { "text-anchor": "end" }));
  const keyLabels = map.keys.map((token, j) => words(token.short, to + 9, yOfKey(j)));
  const whole = to + 10 + widest(map.keys) + numbers;
  const node = drawing(
    whole,
    top + count * pitch,
    theme,
    words("query", from - 9, 8, { ...small, "text-anchor": "end" }),
    words("key", to + 9, 8, small),
    all,
    own,
    queryLabels,
    keyLabels,
  );

  return {
    node,
    note: `Point at a token for its weights under ${threshold.toPrecision(1)}.`,
    at(event) {
      const { x, y } = pointIn(node, event);
      const query = Math.floor((y - top) / queryPitch), key = Math.floor((y - top) / keyPitch);
      if (x < (from + to) / 2) return query in map.queries ? { query } : null;
      return key in map.keys ? { key, column: true, tip: ["What attends to ", element("bdi", {}, map.keys[key].label)] } : null;
    },
    /** The lines of one query, or with `column` those of one key. */
    mark({ query, key, column, pointed }) {
      const pairs = column ? range(0, weights.rows).map((i) => [i, key]) : range(0, weights.columns).map((j) => [query, j]);
      const lit = pairs.map(([i, j]) => ({ i, j, weight: weights.data[i * weights.columns + j] })).filter(({ weight }) => weight > 0);
      const strongest = greatest(lit.map(({ weight }) => weight)), shown = lit.filter(({ weight }) => weight > 0.005 * strongest);
      const numbered = column ? [] : shown.filter(({ weight }) => weight >= 0.02);
      own.replaceChildren(
        shape("g", { ...strokes, stroke: theme.chosen }, shown.map(({ i, j, weight }) => line(i, j, weight / Math.max(strongest, most / 4)))),
        ...numbered.map(({ j, weight }) => words(fixed(weight, 2), whole - 2, yOfKey(j), { "font-size": 11, fill: theme.chosen, "text-anchor": "end" })),
      );
      all.setAttribute("opacity", pointed ? 0.14 : 0.5);
      queryLabels.forEach((label, i) => emphasise(label, !column && i === query ? theme.chosen : null));
      keyLabels.forEach((label, j) => emphasise(label, j === key ? theme.line : null));
      if (!pointed) reveal(node.parentNode, queryLabels[query]);
    },
  };
}
