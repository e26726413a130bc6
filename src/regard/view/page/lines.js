// Queries on the left, keys on the right, and a line as heavy as each weight.

const LINES_HEIGHT = 510; // pixels
const MOST_LINED_TOKENS = 32; // on a side
const FAINTEST_LINE = 0.02; // of the greatest weight

function isTooLongForLines(map) {
  return Math.max(map.queries.length, map.keys.length) > MOST_LINED_TOKENS;
}

/** The stretch of queries that holds the chosen one, and the keys that it and they attend to most. */
function linedTokens({ query, head: { weights } }) {
  const stretch = query - (query % MOST_LINED_TOKENS);
  const first = Math.max(0, Math.min(stretch, weights.rows - MOST_LINED_TOKENS));
  const rows = range(first, Math.min(weights.rows, first + MOST_LINED_TOKENS));
  const wanted = rowOf(weights, query).map((weight) => MOST_LINED_TOKENS * weight);
  for (const i of rows) rowOf(weights, i).forEach((weight, j) => (wanted[j] = Math.max(wanted[j], weight)));
  return { rows, columns: inOrder(ranked(wanted).slice(0, MOST_LINED_TOKENS)) };
}

function drawLines(scene, width) {
  const { map, theme } = scene;
  const { rows, columns } = linedTokens(scene);
  const weightAt = (query, key) => rowOf(scene.head.weights, query)[key];
  const skips = columns.length < map.keys.length;
  const [queries, keys] = [rows.map((i) => map.queries[i]), columns.map((j) => map.keys[j])];

  const top = 22;
  const count = Math.max(rows.length, columns.length);
  const pitch = Math.min(Math.floor(LINES_HEIGHT / count), 30);
  // The shorter side is spread over the height of the longer, unless that would part its words too far.
  const pitchOf = (side) => Math.min((pitch * count) / side.length, 2 * pitch);
  const yOf = (side, place) => top + (side.indexOf(place) + 0.5) * pitchOf(side);
  const from = Math.max(widest(queries), 30) + 10;
  const afterLines = (skips ? 36 : 9) + widest(keys) + 34;
  const to = Math.max(from + 50, Math.min(width, 560) - afterLines);

  function line({ query, key, weight }, full) {
    const [a, b] = [yOf(rows, query), yOf(columns, key)].map((y) => y.toFixed(1));
    const middle = (from + to) / 2;
    return shape("path", {
      d: `M${from} ${a}C${middle} ${a} ${middle} ${b} ${to} ${b}`,
      "stroke-width": 0.5 + 4 * (weight / full),
      "stroke-opacity": 0.08 + 0.87 * (weight / full) ** 0.7,
    });
  }

  /** Those of `pairs` that are worth a line, where the weight `full` gets the heaviest. */
  function lines(pairs, full, stroke) {
    const seen = pairs.filter(({ weight }) => weight > FAINTEST_LINE * full);
    return shape(
      "g",
      { fill: "none", stroke, "stroke-linecap": "round" },
      seen.map((pair) => line(pair, full)),
    );
  }

  const pairs = rows.flatMap((query) => columns.map((key) => ({ query, key, weight: weightAt(query, key) })));
  const strongestOf = (some) => greatest(some.map(({ weight }) => weight));
  const all = lines(pairs, strongestOf(pairs), theme.line);
  const own = shape("g");
  const small = { fill: theme.muted, "font-size": 10 };
  const queryLabels = rows.map((i) => words(map.queries[i].short, from - 9, yOf(rows, i), TO_THE_LEFT));
  const keyLabels = columns.map((j) => words(map.keys[j].short, to + (skips ? 36 : 9), yOf(columns, j)));
  const node = drawing(
    to + afterLines,
    top + count * pitch,
    theme,
    words("query", from - 9, 8, { ...small, ...TO_THE_LEFT }),
    words("key", to + 9, 8, small),
    all,
    own,
    queryLabels,
    skips && columns.map((j) => words(`${j}`, to + 30, yOf(columns, j), { ...small, ...TO_THE_LEFT })),
    keyLabels,
  );

  const asking = rows.length < map.queries.length ? `Queries ${rows[0]} to ${rows.at(-1)}` : "All queries";
  return {
    node,
    note:
      isTooLongForLines(map) &&
      `${asking}, and ${skips ? `the ${columns.length} keys that they weigh most` : "all keys"}.`,
    at(event) {
      const { x, y } = pointIn(node, event);
      const [query, key] = [rows, columns].map((side) => side[Math.floor((y - top) / pitchOf(side))]);
      if (x < (from + to) / 2) return query === undefined ? null : { query };
      return key === undefined
        ? null
        : { key, column: true, tip: ["What attends to ", nameOf(map.keys[key])] };
    },
    /** The lines of one query, or with `column` those of one key. */
    mark({ query, key, column, pointed }) {
      const lit = pairs.filter((pair) => (column ? pair.key === key : pair.query === query));
      const numbered = column ? [] : lit.filter(({ weight }) => weight >= 0.02);
      const style = { "font-size": 11, fill: theme.chosen, ...TO_THE_LEFT };
      own.replaceChildren(
        lines(lit, Math.max(strongestOf(lit), strongestOf(pairs) / 4), theme.chosen),
        ...numbered.map((pair) =>
          words(fixed(pair.weight, 2), to + afterLines - 2, yOf(columns, pair.key), style),
        ),
      );
      all.setAttribute("opacity", pointed && lit.length ? 0.14 : 0.5);
      queryLabels.forEach((label, n) => emphasise(label, !column && rows[n] === query ? theme.chosen : null));
      keyLabels.forEach((label, n) => emphasise(label, columns[n] === key ? theme.line : null));
    },
  };
}
