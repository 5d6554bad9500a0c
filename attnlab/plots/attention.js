"use strict";
// Words reach the page only as text nodes, never as markup.
const inputs = JSON.parse(document.getElementById("data").textContent);
const ROW = 22, STRING = 170, INK = [8, 81, 156], FAINTEST = 0.02, MEAN = -1;
const KINDS = { encoder: "Encoder", decoder: "Decoder", cross: "Cross: output to input" };
const state = { input: 0, kind: 0, layer: 0, head: MEAN, kept: null };
let map, shown; // The chosen kind of attention, and the weights of its chosen layer and head.

const $ = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const percent = (weight) => `${(100 * weight).toFixed(0)}%`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function unpacked(each) {
  if (typeof each.weights === "string") {
    const bytes = atob(each.weights);
    each.weights = new Float32Array(bytes.length / 2).map(
      (_, n) => (bytes.charCodeAt(2 * n) + 256 * bytes.charCodeAt(2 * n + 1)) / 65535);
  }
  return each;
}

// Row by row: query q gives key k the weight at q * keys + k.
function weightsOf(layer, head) {
  const size = map.queries.length * map.keys.length, first = (layer * map.heads + head) * size;
  if (head !== MEAN) return map.weights.subarray(first, first + size);
  const heads = range(map.heads).map((each) => weightsOf(layer, each));
  return heads[0].map((_, n) => heads.reduce((sum, each) => sum + each[n], 0) / map.heads);
}

function paint(canvas, weights, columns, cellWidth, cellHeight = cellWidth) {
  const image = new ImageData(columns, weights.length / columns);
  weights.forEach((weight, n) => image.data.set([...INK, 255 * Math.sqrt(weight)], 4 * n));
  Object.assign(canvas, { width: image.width, height: image.height });
  Object.assign(canvas.style, { width: `${image.width * cellWidth}px`, height: `${image.height * cellHeight}px` });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function button(content, change, properties = {}) {
  const made = element("button", { ...properties, onclick: () => choose(change) }, content);
  made.change = change;
  return made;
}

function choose(change) {
  const isNew = "input" in change || "kind" in change;
  Object.assign(state, change);
  if (isNew) showKind();
  shown = weightsOf(state.layer, state.head);
  for (const each of document.querySelectorAll("button")) {
    each.setAttribute("aria-pressed", Object.entries(each.change).every(([name, value]) => state[name] === value));
  }
  const cell = Math.max(12, Math.min(ROW, Math.floor(640 / Math.max(map.keys.length, map.queries.length))));
  $("heat").style.setProperty("--cell", `${cell}px`);
  paint($("map"), shown, map.keys.length, cell);
  point(state.kept);
}

function showKind() {
  const { output, maps } = inputs[state.input];
  map = unpacked(maps[state.kind]);
  state.layer = Math.min(state.layer, map.layers - 1);
  state.head = map.heads > 1 ? Math.min(state.head, map.heads - 1) : MEAN;
  state.kept = null;
  $("output").textContent = output;
  $("from").textContent = map.kind === "cross" ? "writing" : "from";
  $("layers").replaceChildren(...range(map.layers).map((layer) => button(layer, { layer })));
  const heads = range(map.heads).map((head) => button(head, { head }));
  $("heads").replaceChildren(button(map.heads > 1 ? "Mean" : "0", { head: MEAN }), ...(map.heads > 1 ? heads : []));
  for (const [id, side] of [["queries", "queries"], ["keys", "keys"], ["rows", "queries"], ["columns", "keys"]]) {
    $(id).replaceChildren(...map[side].map((word, index) => wordElement(word, { side, index }, id === side)));
  }
  $("strings").setAttribute("height", ROW * Math.max(map.queries.length, map.keys.length));
  showEveryHead();
}

function wordElement(word, at, takesFocus) {
  const enter = () => point(at), leave = () => point(state.kept);
  const keep = () => { state.kept = state.kept?.side === at.side && state.kept.index === at.index ? null : at; };
  const events = { onmouseenter: enter, onfocus: enter, onmouseleave: leave, onblur: leave, onclick: keep };
  const onkeydown = (event) => event.key === "Enter" && keep();
  return element("div", { ...events, onkeydown, dir: "auto", title: word, tabIndex: takesFocus ? 0 : -1 }, word);
}

function showEveryHead() {
  const side = Math.max(72, Math.min(150, 1100 / map.heads)), cell = side / Math.max(map.keys.length, map.queries.length);
  const small = (layer, head) => element("td", {}, button(
    paint(element("canvas"), weightsOf(layer, head), map.keys.length, cell),
    { layer, head: map.heads > 1 ? head : MEAN }, { ariaLabel: `Layer ${layer}, head ${head}` }));
  $("every").replaceChildren(
    element("tr", {}, element("td"), ...range(map.heads).map((head) => element("th", {}, `head ${head}`))),
    ...range(map.layers).map((layer) =>
      element("tr", {}, element("th", {}, `layer ${layer}`), ...range(map.heads).map((head) => small(layer, head)))));
}

// `at` is a query or a key, or null for all.
function point(at) {
  const keys = map.keys.length, isQuery = at?.side === "queries";
  const those = (side) => (at?.side === side ? [at.index] : range(map[side].length));
  const paths = range(21).map(() => []); // Lines of like weight share a path, or a long text would have too many.
  for (const q of those("queries")) {
    for (const k of those("keys")) {
      const weight = shown[q * keys + k];
      if (weight >= FAINTEST) paths[Math.ceil(20 * Math.min(weight, 1))].push(`M0 ${ROW * (q + 0.5)}L${STRING} ${ROW * (k + 0.5)}`);
    }
  }
  $("strings").replaceChildren(...paths.map((lines, level) => {
    const path = document.createElementNS($("strings").namespaceURI, "path"), weight = level / 20;
    path.setAttribute("d", lines.join(""));
    Object.assign(path.style, { stroke: `rgb(${INK})`, strokeWidth: 1 + 3 * weight, opacity: at ? Math.sqrt(weight) : weight });
    return path;
  }));

  for (const [side, ...ids] of [["queries", "queries", "rows"], ["keys", "keys", "columns"]]) {
    for (const id of ids) [...$(id).children].forEach((word, index) => {
      const weight = !at || at.side === side ? 0 : shown[isQuery ? at.index * keys + index : index * keys + at.index];
      word.classList.toggle("pointed", at?.side === side && at.index === index);
      word.style.background = weight ? `rgb(${INK.join(" ")} / ${0.45 * Math.sqrt(weight)})` : "";
    });
  }
  const ofQuery = (weights) => (isQuery ? [...weights.subarray(at.index * keys, (at.index + 1) * keys)] : range(keys).fill(0));
  $("percentages").replaceChildren(...ofQuery(shown).map((weight) => element("div", {}, weight < 0.005 ? "" : percent(weight))));
  const heads = range(map.heads).map((head) => ofQuery(weightsOf(state.layer, head)));
  paint($("by-head"), range(keys).flatMap((k) => heads.map((each) => each[k])), map.heads, Math.min(16, 144 / map.heads), ROW);
}

$("map").onmousemove = ({ offsetX, offsetY, target }) => {
  const cell = (offset, size, words) => Math.max(0, Math.min(words.length - 1, Math.floor((offset / size) * words.length)));
  const q = cell(offsetY, target.clientHeight, map.queries), k = cell(offsetX, target.clientWidth, map.keys);
  const words = [map.queries[q], map.keys[k]].map((word) => element("bdi", {}, word));
  $("reading").replaceChildren(words[0], " → ", words[1], `: ${shown[q * map.keys.length + k].toFixed(3)}`);
  point({ side: "queries", index: q });
};
$("map").onmouseleave = () => { $("reading").textContent = ""; point(state.kept); };
$("input").append(...inputs.map((each) => element("option", {}, each.input.slice(0, 160))));
$("input").onchange = ({ target }) => choose({ input: target.selectedIndex });
$("kinds").append(...inputs[0].maps.map(({ kind }, index) =>
  button(KINDS[kind] ?? `${kind.replace("stage_", "Stage ")}, mean of windows`, { kind: index })));
choose({ input: 0 });
