// Every head of every layer, as a thumbnail.

function headName(map, layer, head) {
  const which = cellOf(map, layer, head) ? `head ${map.heads[head]}` : "mean of the heads";
  return `Layer ${map.layers[layer]}, ${which}`;
}

function drawGrid({ map, theme }, width) {
  const left = 24;
  const top = 32;
  const meanGap = 6;
  const columns = columnsOf(map);
  const hasMean = columns > map.heads.length;
  const pitch = Math.floor(
    clamp(Math.min((width - left - meanGap - 4) / columns, 430 / map.layers.length), 18, 76),
  );
  const side = pitch - (pitch > 36 ? 5 : 3);
  const dotted = map.cells.some((cell) => cell.tags.length);
  const rowPitch = pitch + (dotted ? 4 : 0);
  const xOf = (head) => left + head * pitch + (head === map.heads.length ? meanGap : 0);
  const yOf = (layer) => top + layer * rowPitch;
  const small = { fill: theme.muted, "font-size": 10, ...CENTRED };

  function thumbnail(layer, head) {
    const cell = cellOf(map, layer, head);
    const tags = cell?.tags ?? [];
    const levels = bytesOf(cell ? cell.thumbnail : map.means[layer]);
    const [rows, across] = map.thumbnailShape;
    const x = xOf(head);
    const y = yOf(layer);
    const bar = side / tags.length;
    const node = shape(
      "g",
      { "data-layer": layer, "data-head": head },
      pixels(rows, across, (i, j) => theme.heat[levels[i * across + j]], { x, y, width: side, height: side }),
      tags.map((tag, i) =>
        shape("rect", { x: x + i * bar, y: y + side + 1, width: bar, height: 2.5, fill: TAG_COLOURS[tag] }),
      ),
    );
    return { node, tags, at: cell ? layer * map.heads.length + head : null };
  }

  const cells = map.layers.flatMap((_, layer) => range(0, columns).map((head) => thumbnail(layer, head)));
  const ring = shape("rect", {
    width: side + 3,
    height: side + 3 + (dotted ? 3 : 0),
    rx: 3,
    fill: "none",
    stroke: theme.chosen,
    "stroke-width": 2,
  });
  const node = drawing(
    xOf(columns - 1) + pitch + 2,
    yOf(map.layers.length) + 2,
    theme,
    words("head", left, 6, { ...small, "text-anchor": "start" }),
    words("layer", 0, top - 11, { ...small, "text-anchor": "start" }),
    map.heads.map((number, head) => words(`${number}`, xOf(head) + side / 2, top - 11, small)),
    hasMean && words("mean", xOf(map.heads.length) + side / 2, top - 11, small),
    map.layers.map((number, layer) =>
      words(`${number}`, left - 8, yOf(layer) + side / 2, { ...small, ...TO_THE_LEFT }),
    ),
    cells.map((cell) => cell.node),
    ring,
  );

  return {
    node,
    at(event) {
      const found = event.target.closest("[data-layer]");
      if (!found) return null;
      const layer = Number(found.dataset.layer);
      const head = Number(found.dataset.head);
      const tags = cellOf(map, layer, head)?.tags.join(", ");
      return { layer, head, tip: [element("bdi", {}, headName(map, layer, head)), tags ? `: ${tags}` : ""] };
    },
    /** A `tag` dims the heads that lack it, and `links` those with little weight on a pair of tokens. */
    mark({ layer, head, tag, links, pointed }) {
      const most = links && (greatest(links) || 1);
      for (const cell of cells) {
        const strength = links ? (links[cell.at] ?? 0) / most : Number(!tag || cell.tags.includes(tag));
        filled(cell.node, { opacity: 0.14 + 0.86 * strength }, []);
      }
      filled(ring, { x: xOf(head) - 1.5, y: yOf(layer) - 1.5 }, []);
      if (!pointed) reveal(node.parentNode, ring);
    },
  };
}
