// Drawing a map on a canvas. A place's x and y run from 0 to 1, upwards and to the right.

import { digitsFor, number } from "./text.js";
import { Delaunay, scaleLinear } from "./vendor/d3.js";

const ON_SHADE = "#1d2a2f"; // every shade is light, in either theme
const ROOM = 34; // pixels that a picture needs
const DOT = 5.5, TILES = { picture: [76, 76], words: [140, 84], terrain: [150, 48] };
const UNIT = 1000; // the triangulation's tolerances suit pixels

/** One scale for all these maps. By rank, no outlier takes up most of it. */
export function shading(maps, { byRank, minimize }) {
  const { shades } = maps[0], values = [...new Set(maps.flatMap((map) => map.places.map((place) => place.elites[0][1])))];
  values.sort((a, b) => (minimize ? b - a : a - b));
  const [worst = 0, best = 0] = [values[0], values.at(-1)], stops = byRank ? values : [worst, best];
  const evenly = (list) => list.map((_, at) => at / (list.length - 1));
  const share = scaleLinear(stops, evenly(stops)).clamp(true), shade = scaleLinear(evenly(shades), shades);
  return { best, worst, digits: digitsFor([worst, best], 3), colour: (fitness) => shade(best === worst ? 1 : share(fitness)) };
}

/** The Voronoi cells, if the map has such. */
export function geometry(map) {
  return map.sites && Delaunay.from(map.sites, ([x]) => x * UNIT, ([, y]) => y * UNIT).voronoi([0, 0, UNIT, UNIT]);
}

export function nearestToward(places, from, [dx, dy]) {
  let nearest = from, least = Infinity;
  for (const place of places) {
    const along = (place.x - from.x) * dx + (place.y - from.y) * dy;
    const aside = Math.abs((place.x - from.x) * dy) + Math.abs((place.y - from.y) * dx);
    if (along > 1e-9 && along + 3 * aside < least) [nearest, least] = [place, along + 3 * aside];
  }
  return nearest;
}

/** Gives `at`, which finds the place under a pixel. */
export function paint(canvas, scene) {
  const { map, width, height, pictures } = scene, pen = canvas.getContext("2d");
  [canvas.width, canvas.height] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.imageSmoothingQuality = "high";
  const at = (map.sites ? voronoi : map.shape === "cells" ? grid : points)(pen, scene);
  if (scene.chosen?.status === "ok" && scene.chosen.made && !scene.place) ghost(pen, scene);
  canvas.setAttribute("aria-busy", pictures.isBusy());
  return { at };
}

const holds = ([left, top, wide, high], x, y) => x >= left && x < left + wide && y >= top && y < top + high;
const meets = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
const around = (x, y, wide, high) => [x - wide / 2, y - high / 2, wide, high];

/** A place shows its best, or the chosen one if that is there. */
const shownAt = (place, { chosen }) => place.elites.find(([id]) => id === chosen?.id) ?? place.elites[0];

function grid(pen, scene) {
  const { map, x, y, width, height, inks, shade } = scene;
  const wide = (x(1) - x(0)) / map.across.bins, high = (y(0) - y(1)) / map.up.bins, gap = Math.min(wide, high) > 8 ? 1 : 0;
  pen.fillStyle = inks.line;
  if (gap) {
    for (let left = x(0) % wide; left < width; left += wide) pen.fillRect(left - 0.5, 0, 1, height);
    for (let top = y(1) % high; top < height; top += high) pen.fillRect(0, top - 0.5, width, 1);
  }
  const boxes = map.places
    .map((place) => [place, around(x(place.x), y(place.y), Math.max(wide, 4), Math.max(high, 4))])
    .filter(([, box]) => meets(box, [0, 0, width, height]));
  for (const [place, [left, top, across, down]] of boxes.toReversed()) {
    pen.fillStyle = shade.colour(shownAt(place, scene)[1]);
    pen.fillRect(left + gap, top + gap, across - 2 * gap, down - 2 * gap);
  }
  for (const [place, box] of boxes) fill(pen, scene, place, box);
  for (const [place, box] of boxes) if (place === scene.place) ring(pen, inks, () => pen.rect(...box));
  return (across, down) => boxes.find(([, box]) => holds(box, across, down))?.[0];
}

function voronoi(pen, scene) {
  const { map, shapes, x, y, width, height, inks, shade } = scene;
  const side = Math.sqrt(((x(1) - x(0)) * (y(0) - y(1))) / map.sites.length);
  const boxAt = (across, up, size) => around(x(across), y(up), size, size);
  const isSeen = (site) => meets(boxAt(...map.sites[site], 3 * side), [0, 0, width, height]);
  function trace(site) {
    shapes.cellPolygon(site)?.forEach(([across, up], at) => pen[at ? "lineTo" : "moveTo"](x(across / UNIT), y(up / UNIT)));
  }
  const places = new Map(map.places.map((place) => [place.site, place]));
  for (const site of side > 8 ? map.sites.keys() : places.keys()) {
    if (!isSeen(site)) continue;
    pen.beginPath();
    trace(site);
    if (places.has(site)) {
      pen.fillStyle = shade.colour(places.get(site).elites[0][1]);
      pen.fill();
    }
    pen.strokeStyle = inks.line;
    if (side > 8) pen.stroke();
  }
  for (const place of map.places) if (isSeen(place.site)) fill(pen, scene, place, boxAt(place.x, place.y, 0.75 * side));
  if (scene.place) ring(pen, inks, () => trace(scene.place.site));
  return (across, down) => places.get(shapes.delaunay.find(x.invert(across) * UNIT, y.invert(down) * UNIT));
}

/** The best get a picture, as far as no two pictures overlap. */
function points(pen, scene) {
  const { run, map, x, y, width, height, inks, shade } = scene, [wide, high] = TILES[run.suffix === ".rows" ? "terrain" : run.small] ?? [];
  const inside = (value, margin, most) => Math.min(Math.max(value, margin), most - margin);
  const dots = [scene.place, ...map.places.filter((place) => place !== scene.place)]
    .filter((place) => place && holds([-1, -1, width + 2, height + 2], x(place.x), y(place.y)))
    .map((place) => [place, inside(x(place.x), DOT, width), inside(y(place.y), DOT, height)]);
  const tiles = new Map();
  for (const [place, across, down] of run.small ? dots : []) {
    const box = around(inside(across, wide / 2, width), inside(down, high / 2, height), wide, high);
    if (![...tiles.values()].some((other) => meets(box, other))) tiles.set(place, box);
  }
  for (const [place, box] of tiles) {
    pen.fillStyle = shade.colour(shownAt(place, scene)[1]);
    pen.beginPath();
    pen.roundRect(box[0] + 1, box[1] + 1, wide - 2, high - 2, 6);
    pen.fill();
    fill(pen, scene, place, box);
  }
  const bare = dots.filter(([place]) => !tiles.has(place));
  for (const [place, across, down] of bare.toReversed()) {
    Object.assign(pen, { fillStyle: shade.colour(shownAt(place, scene)[1]), strokeStyle: "#5b6b72", lineWidth: 1 });
    pen.beginPath();
    pen.arc(across, down, DOT, 0, 7);
    pen.fill();
    pen.stroke();
  }
  if (tiles.has(scene.place)) ring(pen, inks, () => pen.roundRect(...tiles.get(scene.place), 6));
  else if (dots.length && dots[0][0] === scene.place) ring(pen, inks, () => pen.arc(dots[0][1], dots[0][2], DOT + 3, 0, 7));
  return (across, down) =>
    bare.find(([, left, top]) => Math.hypot(left - across, top - down) < DOT + 2)?.[0] ?? [...tiles].find(([, box]) => holds(box, across, down))?.[0];
}

/** As much as there is room for: the fitness, a picture, and a mark if it is favoured, banned, the best or solved. */
function fill(pen, scene, place, [left, top, wide, high]) {
  const { run, map, pictures } = scene, [id, fitness] = shownAt(place, scene);
  const mark = (map.at == null && run.favoured.includes(id) ? "★ " : map.at == null && run.banned.includes(id) ? "✕ " : id === map.best?.[0] ? "▲ " : "") + (map.solved.includes(id) ? "✓ " : "");
  const hasRoom = Math.min(wide, high) >= ROOM, image = hasRoom && run.small === "picture" && pictures.get(id);
  const text = hasRoom && wide >= 2 * ROOM && (id === scene.chosen?.id ? scene.chosen.words : place.words);
  const size = Math.min(13, Math.max(9, Math.min(wide / 5, high / 3))), words = mark + number(fitness, scene.shade.digits);
  Object.assign(pen, { fillStyle: ON_SHADE, font: `${size}px system-ui, sans-serif`, textBaseline: "middle", textAlign: image || text ? "left" : "center" });
  if (text) {
    pen.fillText(words, left + 5, top + size / 2 + 4);
    write(pen, text, [left + 5, top + size + 6, wide - 10, high - size - 8]);
    return;
  }
  if (!image) {
    const fits = high > 13 && pen.measureText(words).width < wide - 2;
    pen.fillText(fits ? words : mark.trim(), left + wide / 2, top + high / 2);
    return;
  }
  // The picture goes below the words or beside them, wherever it is larger.
  const fit = ([aside, below]) => Math.min((wide - aside - 6) / image.width, (high - below - 6) / image.height);
  const [aside, below] = [[0, size + 1], [pen.measureText(words).width + 3, 0]].sort((a, b) => fit(b) - fit(a))[0];
  const scale = fit([aside, below]);
  pen.drawImage(image, ...around(left + (wide + aside) / 2, top + (high + below) / 2, image.width * scale, image.height * scale));
  pen.fillText(words, left + 4, top + size / 2 + 3);
}

/** As much of a text as fits. */
function write(pen, text, [left, top, wide, high]) {
  const size = Math.min(15, Math.max(10, wide / 22)), rows = Math.floor(high / (1.2 * size)), lines = [];
  Object.assign(pen, { font: `${size}px system-ui, sans-serif`, textBaseline: "top" });
  for (const paragraph of text.split("\n")) {
    lines.push("");
    for (const word of paragraph.match(/\s*\S{1,16}/g) ?? []) {
      if (lines.length > rows) break;
      if (lines.at(-1) && pen.measureText(lines.at(-1) + word).width > wide) lines.push(word.trim());
      else lines[lines.length - 1] += word;
    }
  }
  if (lines.length > rows) lines[rows - 1] += "…";
  lines.slice(0, rows).forEach((line, row) => pen.fillText(line, left, top + 1.2 * size * row, wide));
}

/** Where the chosen one would be, which is not on this map. */
function ghost(pen, { map, chosen, x, y, inks }) {
  const share = ({ name, low, high }) => (name ? Math.min(0.99, Math.max(0.01, (chosen.measures[name] - low) / (high - low))) : 0.5);
  if (map.shape === "components") return;
  pen.setLineDash([4, 3]);
  ring(pen, inks, () => pen.arc(x(share(map.across)), y(share(map.up)), 11, 0, 7));
}

function ring(pen, inks, trace) {
  for (const [strokeStyle, lineWidth] of [[inks.card, 6], [inks.mark, 3]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" });
    pen.beginPath();
    trace();
    pen.stroke();
  }
}
