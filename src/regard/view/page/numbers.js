// The mathematics, on what content.py wrote. A matrix is {rows, columns, data}, row after row.

const content = JSON.parse(document.getElementById("content").textContent);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function zeros(rows, columns) {
  return { rows, columns, data: new Float32Array(rows * columns) };
}

function rowOf(matrix, i) {
  return matrix.data.subarray(i * matrix.columns, (i + 1) * matrix.columns);
}

function storedMatrix(number, rows, columns) {
  const { buffer } = bytesOf(content.matrices[number]);
  const least = new Float32Array(buffer, 0, columns);
  const step = new Float32Array(buffer, 4 * columns, columns);
  const levels = new Uint16Array(buffer, 8 * columns);
  const matrix = zeros(rows, columns);
  for (let i = 0, at = 0; i < rows; i++) {
    for (let j = 0; j < columns; j++, at++) matrix.data[at] = least[j] + step[j] * levels[at];
  }
  return matrix;
}

function dot(a, i, b, j) {
  const width = a.columns, x = a.data, y = b.data;
  let sum = 0;
  for (let d = 0, p = i * width, q = j * width; d < width; d++) sum += x[p + d] * y[q + d];
  return sum;
}

function greatest(numbers) {
  let most = -Infinity;
  for (let i = 0; i < numbers.length; i++) if (numbers[i] > most) most = numbers[i];
  return most;
}

/** The places of `numbers`, from the greatest down. */
function ranked(numbers) {
  return [...numbers.keys()].sort((a, b) => numbers[b] - numbers[a]);
}

function clamp(number, least, most) {
  return Math.max(least, Math.min(most, number));
}

function range(first, end) {
  return Array.from({ length: end - first }, (_, i) => first + i);
}

function isVisible(map, query, key) {
  return key >= map.first[query] && key < map.end[query];
}

/** softmax(scale · q kᵀ + bias) over the keys that each query may see. */
function softmaxWeights(map, queries, keys, bias) {
  const weights = zeros(queries.rows, keys.rows);
  const scores = new Float64Array(keys.rows);
  for (let i = 0; i < queries.rows; i++) {
    const first = map.first[i], end = map.end[i], row = rowOf(weights, i), added = bias && rowOf(bias, i);
    for (let j = first; j < end; j++) scores[j] = map.scale * dot(queries, i, keys, j) + (added ? added[j] : 0);
    const top = greatest(scores.subarray(first, end));
    let total = 0;
    for (let j = first; j < end; j++) total += scores[j] = Math.exp(scores[j] - top);
    for (let j = first; j < end; j++) row[j] = scores[j] / total;
  }
  return weights;
}

/** Layers and heads are places in the map's lists. The place after the last head is the layer's mean. */
function cellOf(map, layer, head) {
  return head < map.heads.length ? map.cells[layer * map.heads.length + head] : null;
}

function columnsOf(map) {
  return map.heads.length + (map.heads.length > 1 ? 1 : 0);
}

/** A head's weights and, where the page has them, its queries, keys, values and bias. */
function headOf(map, layer, head) {
  const rows = map.queryTokens.length, columns = map.keyTokens.length;
  const cell = cellOf(map, layer, head);
  if (!cell) {
    const weights = zeros(rows, columns);
    for (const each of map.heads.keys()) {
      const { data } = headOf(map, layer, each).weights;
      for (let at = 0; at < data.length; at++) weights.data[at] += data[at] / map.heads.length;
    }
    return { weights };
  }
  if ("weights" in cell) return { weights: storedMatrix(cell.weights, rows, columns) };
  const queries = storedMatrix(cell.queries, rows, map.width);
  const keys = storedMatrix(cell.keys, columns, map.width);
  const values = storedMatrix(cell.values, columns, map.width);
  const bias = "bias" in cell ? storedMatrix(cell.bias, rows, columns) : null;
  return { queries, keys, values, bias, weights: softmaxWeights(map, queries, keys, bias) };
}

function fixed(number, digits) {
  const text = Math.abs(number).toFixed(digits);
  return number < 0 && Number(text) > 0 ? `−${text}` : text;
}

function percent(share) {
  return `${Math.round(100 * share)}%`;
}
