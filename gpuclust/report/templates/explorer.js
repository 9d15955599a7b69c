// Makes the map a place to explore. Users' text enters the page only as text nodes.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { nouns, x: xs, y: ys } = data;
const [WIDTH, HEIGHT] = data.frame;
const MOST_ZOOM = 200, MOST_RESULTS = 12, TOOLTIP_COLUMNS = 8, REACH = 12;
const RAMP = ["#f6c945", "#a5c956", "#4fb47f", "#2a929b", "#36649c", "#46307e"];
const FAINT = "#d5dae2";
const map = $("map"), everyDot = xs.map((_, dot) => dot);
const state = { level: data.levels[0], column: null, zoom: 1, x: 0, y: 0, matches: [], selected: -1, hovered: -1 };

const columns = data.columns.concat((data.entryColumns ?? []).map(([name, dots]) => {
  const values = xs.map(() => 0);
  for (const dot of dots) values[dot] = 1;
  return { name, kind: "flag", levels: ["no", "yes"], values };
}));

// Building blocks

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS(map.namespaceURI, tag), attributes, children);
const swatch = (color) => html("span", { class: "swatch", style: `--color: ${color}` });
const button = (onclick, attributes, ...children) => Object.assign(html("button", attributes, ...children), { onclick });
const pathOf = (dots) => dots.map((dot) => `M${xs[dot]} ${ys[dot]}h0`).join("");
const colorOf = (cluster) => (cluster < 0 ? data.noCluster : data.palette[cluster % data.palette.length]);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const unitsPerPixel = () => WIDTH / (map.getBoundingClientRect().width || WIDTH);
const onScreen = (x, y) => [x * state.zoom + state.x, y * state.zoom + state.y];
const isInView = ([x, y]) => x >= 0 && x < WIDTH && y >= 0 && y < HEIGHT;

function spell(column, value, maximumSignificantDigits = 15) {
  if (value === null) return "missing";
  if (column.levels) return column.levels[value];
  const date = column.kind === "date" && new Date(Math.round(value * 86400) * 1000).toJSON();
  if (date) return date.replace(/T00:00:00.*|\.\d+Z/, "").replace("T", " ");
  const notation = value && (Math.abs(value) < 1e-6 || Math.abs(value) >= 1e15) ? "scientific" : "standard";
  return value.toLocaleString("en", { useGrouping: !column.isYear, maximumSignificantDigits, notation });
}

function groupBy(keyOf) {
  const groups = new Map();
  for (const dot of everyDot) (groups.get(keyOf(dot)) ?? groups.set(keyOf(dot), []).get(keyOf(dot))).push(dot);
  return [...groups].sort(([first], [second]) => first - second);
}

// Colours

// Bands of about equal numbers of dots, so that a few huge values do not take the whole ramp.
function bandsOf(column) {
  const sorted = column.values.filter((value) => value !== null).sort((a, b) => a - b);
  let starts = [...new Set(sorted)];
  if (starts.length > RAMP.length) {
    starts = [...new Set(RAMP.map((_, band) => sorted[Math.floor((band * sorted.length) / RAMP.length)]))];
    if (starts.length === 1) starts.push(sorted.find((value) => value > starts[0]));
  }
  const rounded = (value) => spell(column, value, Math.abs(value) < 1000 ? 4 : Math.min(Math.ceil(Math.log10(Math.abs(value) + 1)), 15));
  return groupBy((dot) => (column.values[dot] === null ? -1 : starts.findLastIndex((start) => start <= column.values[dot])))
    .map(([band, dots]) => {
      if (band < 0) return { dots, color: FAINT, name: "missing" };
      const last = sorted.findLast((value) => !(value >= starts[band + 1]));
      const color = RAMP[Math.round((band * (RAMP.length - 1)) / Math.max(starts.length - 1, 1))];
      return { dots, color, name: [...new Set([starts[band], last].map(rounded))].join(" to ") };
    });
}

function levelsOf(column) {
  const colors = column.kind === "flag" ? [data.noCluster, data.palette[3]] : data.palette;
  return groupBy((dot) => column.values[dot] ?? -1).map(([level, dots]) =>
    level < 0 ? { dots, color: FAINT, name: "missing" } : { dots, color: colors[level % colors.length], name: column.levels[level] });
}

function paint() {
  const { column, level } = state;
  const groups = column ? (column.levels ? levelsOf(column) : bandsOf(column)) : [];
  $("legend").replaceChildren(...groups.map(({ color, name }) => html("span", {}, swatch(color), name)));
  if (column) {
    // In turns, or the last colour would hide the others wherever dots overlap.
    const turns = [0, 1, 2, 3].flatMap((turn) => groups.map(({ color, dots }) =>
      svg("path", { stroke: color, d: pathOf(dots.filter((dot) => dot % 4 === turn)) })));
    $("dots").replaceChildren(...turns);
  } else {
    $("dots").replaceChildren(...groupBy((dot) => level.labels[dot]).map(([cluster, dots]) =>
      svg("path", { class: `layer layer-${cluster}`, stroke: colorOf(cluster), d: pathOf(dots) })));
  }
  map.classList.toggle("by-column", column !== null);
}

function showLevel(level) {
  state.level = level;
  for (const each of document.querySelectorAll("[data-level]")) {
    const isOwn = Number(each.dataset.level) === level.count;
    if (each.tagName === "BUTTON") each.setAttribute("aria-pressed", isOwn);
    else each.hidden = !isOwn;
  }
  paint();
  placeTags();
  inspect();
}

// Names: each in the free space nearest to its cluster, as in tags.py

function placeTags() {
  const scale = clamp(unitsPerPixel() * 0.9, 1, 1.8), { cell, badge } = data.tag;
  const across = WIDTH / cell, down = HEIGHT / cell, stride = across + 1;
  const taken = new Uint8Array(across * down), sums = new Int32Array(stride * (down + 1));
  const radius = (dotSize() * state.zoom) / 2 + 1;
  for (const dot of everyDot) {
    const [x, y] = onScreen(xs[dot], ys[dot]);
    for (const dx of [-radius, radius]) for (const dy of [-radius, radius]) {
      if (isInView([x + dx, y + dy])) taken[Math.floor((y + dy) / cell) * across + Math.floor((x + dx) / cell)] = 1;
    }
  }

  function claim(tag) {
    const [x, y] = onScreen(tag.x, tag.y), reach = ((tag.width - badge) * scale) / 2;
    const w = Math.ceil((tag.width * scale) / cell), h = Math.ceil((tag.height * scale) / cell);
    for (let j = 0; j < down; j++) for (let i = 0; i < across; i++) {
      const at = j * stride + i;
      sums[at + stride + 1] = taken[j * across + i] + sums[at + 1] + sums[at + stride] - sums[at];
    }
    let best = { gap: data.tag.tie ** 2 };
    for (let j = 0; j + h <= down; j++) for (let i = 0; i + w <= across; i++) {
      const at = j * stride + i, cx = (i + w / 2) * cell, cy = (j + h / 2) * cell;
      if (sums[at + h * stride + w] - sums[at + w] - sums[at + h * stride] + sums[at]) continue;
      const gap = (Math.abs(cx - x) - reach) ** 2 + (cy - y) ** 2;
      if (gap < best.gap) best = { gap, i, j, cx, cy };
    }
    if (!best.cx) return null;
    for (let j = best.j; j < best.j + h; j++) taken.fill(1, j * across + best.i, j * across + best.i + w);
    const side = x > best.cx ? 1 : -1, badgeX = best.cx + side * reach;
    return drawTag(tag, side, [(x - badgeX) / scale, (y - best.cy) / scale], `translate(${badgeX} ${best.cy}) scale(${scale})`);
  }

  const visible = state.level.tags.filter((tag) => isInView(onScreen(tag.x, tag.y))).slice(0, data.tag.most);
  const placed = visible.flatMap((tag) => claim(tag) ?? claim({ ...tag, lines: [], width: badge, height: badge }) ?? []);
  $("tags").replaceChildren(...placed.reverse());
}

function drawTag({ cluster, lines }, side, [x, y], transform) {
  const link = state.level === data.levels[0] && $(`cluster-${cluster}`) ? { href: `#cluster-${cluster}` } : {};
  const { badge, line } = data.tag, place = { x: -side * (badge / 2 + 2), "text-anchor": side > 0 ? "end" : "start" };
  return svg("a", { class: `tag layer layer-${cluster}`, "data-cluster": cluster, style: `--color: ${colorOf(cluster)}`, transform, ...link },
    svg("path", { d: `M${x} ${y}L0 0` }), svg("circle", { r: badge / 2 - 2 }), svg("text", { class: "number" }, cluster),
    ...lines.map((text, row) => svg("text", { class: "caption", y: line * (row + 0.5 - lines.length / 2), ...place }, text)));
}

// Zoom and pan

const dotSize = () => Math.min(data.dot * state.zoom ** 0.35, 12) / state.zoom;
let settling;

function setView(zoom, x, y) {
  Object.assign(state, { zoom, x: clamp(x, WIDTH * (1 - zoom), 0), y: clamp(y, HEIGHT * (1 - zoom), 0) });
  $("view").setAttribute("transform", `translate(${state.x} ${state.y}) scale(${zoom})`);
  for (const [id, extra] of [["dots", 0], ["matches", 3], ["ring", 11], ["pointed", 3]]) {
    $(id).setAttribute("stroke-width", dotSize() + extra / zoom);
  }
  for (const text of map.querySelectorAll(".degrees text")) {
    const axis = "x" in text.dataset ? "x" : "y";
    text.setAttribute(axis, text.dataset[axis] * zoom + state[axis]);
  }
  map.classList.toggle("zoomed", zoom > 1);
  $("tags").replaceChildren();
  clearTimeout(settling);
  settling = setTimeout(placeTags, 80);
}

function zoomBy(factor, [x, y] = [WIDTH / 2, HEIGHT / 2]) {
  const zoom = clamp(state.zoom * factor, 1, MOST_ZOOM), ratio = zoom / state.zoom;
  setView(zoom, x - (x - state.x) * ratio, y - (y - state.y) * ratio);
}

function placeOf(event) {
  const box = map.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top].map((pixels) => pixels * unitsPerPixel());
}

// One item: under the pointer, clicked or found

function nearestDot([x, y]) {
  let nearest = -1, least = REACH * unitsPerPixel();
  for (const dot of everyDot) {
    const gap = Math.hypot(xs[dot] * state.zoom + state.x - x, ys[dot] * state.zoom + state.y - y);
    if (gap < least) [nearest, least] = [dot, gap];
  }
  return nearest;
}

function describe(dot, shown) {
  const cluster = state.level.labels[dot], name = state.level.names[cluster];
  const home = cluster < 0 ? `outlier: in no ${nouns.cluster}` : `${nouns.cluster} ${cluster}${name ? `: ${name}` : ""}`;
  const cells = shown.flatMap((column) => [html("dt", {}, column.name), html("dd", {}, spell(column, column.values[dot]))]);
  return [
    html("b", {}, data.ids[dot]),
    html("p", { class: "quiet" }, swatch(colorOf(cluster)), home),
    ...(data.captions ? [html("p", {}, data.captions[dot])] : []),
    ...(data.entries ? [html("p", { class: "quiet" }, `Main ${nouns.trait}s: ${data.entries[dot]}`)] : []),
    ...(cells.length ? [html("dl", {}, ...cells)] : []),
  ];
}

function mark() {
  const marked = pathOf([state.selected, state.hovered].filter((dot) => dot >= 0));
  for (const id of ["ring", "pointed"]) $(id).setAttribute("d", marked);
}

function hover(dot, [x, y] = []) {
  const tooltip = $("tooltip");
  state.hovered = dot;
  mark();
  tooltip.hidden = dot < 0;
  if (dot < 0) return;
  const shown = new Set([state.column, ...data.columns].filter(Boolean));
  tooltip.replaceChildren(...describe(dot, [...shown].slice(0, TOOLTIP_COLUMNS)));
  const shift = (place, size) => (place < size / 2 ? "14px" : "calc(-100% - 14px)");
  Object.assign(tooltip.style, { left: `${(100 * x) / WIDTH}%`, top: `${(100 * y) / HEIGHT}%`, translate: `${shift(x, WIDTH)} ${shift(y, HEIGHT)}` });
}

function select(dot) {
  state.selected = dot;
  if (dot >= 0 && !isInView(onScreen(xs[dot], ys[dot]))) {
    setView(state.zoom, WIDTH / 2 - xs[dot] * state.zoom, HEIGHT / 2 - ys[dot] * state.zoom);
  }
  mark();
  inspect();
}

// The panel beside the map: the selected item, or else what the search found.
function inspect() {
  const { matches, selected } = state, panel = $("inspector"), held = counted(xs.length, nouns.item);
  panel.hidden = selected < 0 && !$("search").value.trim();
  if (selected >= 0) {
    panel.replaceChildren(button(() => select(-1), { class: "close" }, "Close"), ...describe(selected, data.columns));
  } else if (matches.length) {
    const rest = data.isWhole ? "" : " labels.csv has them all.";
    panel.replaceChildren(html("p", { class: "quiet" }, `Found ${matches.length.toLocaleString("en")} among the ${held} in this page.${rest}`),
      ...matches.slice(0, MOST_RESULTS).map((dot) => button(() => select(dot), { class: "result" },
        swatch(colorOf(state.level.labels[dot])), html("b", {}, data.ids[dot]), " ", (data.captions ?? data.entries)?.[dot] ?? "")));
  } else {
    const scope = data.entries ? `, which has only their ${data.captions ? "opening words and " : ""}main ${nouns.trait}s` : "";
    const advice = `Every ${nouns.item} is in labels.csv, with its ${nouns.cluster}.`;
    panel.replaceChildren(html("p", {}, `Not found among the ${held} in this page${scope}. ${advice}`));
  }
  if (!panel.hidden) panel.parentElement.scrollTop = 0;
}

// Search

const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
let ids, texts;

function search() {
  const query = folded($("search").value.trim()), words = query.split(/\s+/);
  const categories = data.columns.filter((column) => column.kind === "category");
  ids ??= data.ids.map(folded);
  texts ??= everyDot.map((dot) => folded([data.ids[dot], data.captions?.[dot], data.entries?.[dot],
    ...categories.map((column) => spell(column, column.values[dot]))].join("\n")));
  const exact = everyDot.filter((dot) => ids[dot] === query);
  const others = everyDot.filter((dot) => ids[dot] !== query && words.every((word) => texts[dot].includes(word)));
  state.matches = query ? exact.concat(others) : [];
  $("matches").setAttribute("d", pathOf(state.matches));
  map.classList.toggle("searching", state.matches.length > 1);
  select(query && exact.length === 1 ? exact[0] : -1);
}

// Controls

let drag = null;
map.addEventListener("pointerdown", (event) => {
  drag = { start: placeOf(event), x: state.x, y: state.y, hasMoved: false };
});
map.addEventListener("pointermove", (event) => {
  const place = placeOf(event);
  if (!drag || !event.buttons) return hover(event.target.closest(".tag") ? -1 : nearestDot(place), place);
  const [dx, dy] = place.map((value, axis) => value - drag.start[axis]);
  drag.hasMoved ||= Math.hypot(dx, dy) > 4;
  if (!drag.hasMoved) return;
  map.setPointerCapture(event.pointerId);
  hover(-1);
  setView(state.zoom, drag.x + dx, drag.y + dy);
});
map.addEventListener("click", (event) => {
  if (!drag?.hasMoved && !event.target.closest(".tag")) select(nearestDot(placeOf(event)));
  drag = null;
});
map.addEventListener("pointerleave", () => hover(-1));
map.addEventListener("dblclick", (event) => zoomBy(2, placeOf(event)));
map.addEventListener("wheel", (event) => {
  if (state.zoom === 1 && event.deltaY >= 0) return; // the page scrolls on
  event.preventDefault();
  hover(-1);
  zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.08 : 0.003)), placeOf(event));
}, { passive: false });
$("zoom-in").onclick = () => zoomBy(2);
$("zoom-out").onclick = () => zoomBy(0.5);
$("reset").onclick = () => setView(1, 0, 0);
$("search").oninput = search;
$("colour").append(...columns.map((column) => html("option", {}, column.name)));
$("colour").onchange = () => {
  state.column = columns[$("colour").selectedIndex - 1] ?? null;
  paint();
};
for (const each of document.querySelectorAll("#levels button")) {
  each.onclick = () => showLevel(data.levels.find((level) => level.count === Number(each.dataset.level)));
}
addEventListener("resize", () => setView(state.zoom, state.x, state.y));

$("controls").hidden = $("hint").hidden = false;
map.classList.add("live");
setView(1, 0, 0);
showLevel(state.level);
