"use strict";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const MAP_MARGIN_PIXELS = 16;
const MAP_HEIGHT_FRACTION = 0.7; // of the window, as in views.css
const MIN_MAP_SIDE_METRES = 6; // so that a small map is not magnified
const MIN_MAP_SIDE_PIXELS = 120;
const MAX_MAP_ZOOM = 8;
const OBJECT_RADIUS_PIXELS = 4;
const TARGET_RADIUS_PIXELS = 11;
const TARGET_MATCH_METRES = 0.3;
// In the order in which labels are placed. `gaps` are the distances from the marker to try.
const LABEL_STYLES = {
  target: { size: 13, weight: 700, gaps: [TARGET_RADIUS_PIXELS + 2, 24, 36] },
  room: { size: 14, weight: 600, gaps: [0, 10, 22] },
  object: { size: 11, weight: 400, gaps: [OBJECT_RADIUS_PIXELS + 2] },
};
const LABEL_DIRECTIONS = [[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 1], [1, -1], [-1, -1]];
const LABEL_LINE_HEIGHT = 1.4;
const LABEL_PADDING_PIXELS = 2;

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function createCircle([cx, cy], r, className) {
  return createSvgElement("circle", { cx, cy, r, class: className });
}

function doBoxesOverlap(a, b) {
  return Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < (a.height + b.height) / 2;
}

/** Draws the values of map_data.py into the markup of map.html, in screen pixels. */
class MapView {
  #data = { grid: null, markers: [], targets: [], selected: null, route: [], plan: [], robot: null };
  #zoom = 1;
  #layout = null;
  #mapLayer = createSvgElement("g", {});
  #routeLayer = createSvgElement("g", {});
  #markerLayer = createSvgElement("g", {});
  #robotLayer = createSvgElement("g", {});
  #textContext = document.createElement("canvas").getContext("2d");
  #root;
  #viewport;
  #svg;

  constructor(root) {
    this.#root = root;
    this.#viewport = root.querySelector(".map-viewport");
    this.#svg = root.querySelector("svg");
    this.#svg.append(this.#mapLayer, this.#routeLayer, this.#markerLayer, this.#robotLayer);
    for (const button of root.querySelectorAll("[data-zoom]")) {
      button.addEventListener("click", () => this.#changeZoom(Number(button.dataset.zoom)));
    }
    window.addEventListener("resize", () => this.update({ grid: this.#data.grid }));
  }

  /** Replace some of the map's values, and redraw what depends on them. */
  update(changes) {
    Object.assign(this.#data, changes);
    if (!this.#data.grid) return;
    if (["grid", "markers", "targets", "selected"].some((key) => key in changes)) {
      this.#drawGrid();
      this.#drawMarkers();
    }
    this.#drawRoute();
    if (changes.selected) this.#scrollToPixel(this.#toPixels(changes.selected));
  }

  #changeZoom(factor) {
    const previous = this.#zoom;
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = this.#viewport;
    this.#zoom = Math.min(Math.max(previous * factor, 1), MAX_MAP_ZOOM);
    this.update({ grid: this.#data.grid });
    const centre = [scrollLeft + clientWidth / 2, scrollTop + clientHeight / 2];
    this.#scrollToPixel(centre.map((value) => (value * this.#zoom) / previous));
  }

  #scrollToPixel([x, y]) {
    this.#viewport.scrollTo(x - this.#viewport.clientWidth / 2, y - this.#viewport.clientHeight / 2);
  }

  #toPixels([x, y]) {
    const [originX, originY, yaw] = this.#data.grid.origin;
    const { left, bottom, scale } = this.#layout;
    const [dx, dy, cos, sin] = [x - originX, y - originY, Math.cos(yaw), Math.sin(yaw)];
    return [left + scale * (cos * dx + sin * dy), bottom - scale * (cos * dy - sin * dx)];
  }

  #drawGrid() {
    const { grid } = this.#data;
    const [sideX, sideY] = [grid.width, grid.height].map((side) => Math.max(side, MIN_MAP_SIDE_METRES));
    const margins = 2 * MAP_MARGIN_PIXELS;
    const availableWidth = Math.max(this.#root.clientWidth, MIN_MAP_SIDE_PIXELS);
    const availableHeight = Math.max(MAP_HEIGHT_FRACTION * window.innerHeight, MIN_MAP_SIDE_PIXELS);
    const scale = this.#zoom * Math.min((availableWidth - margins) / sideX, (availableHeight - margins) / sideY);
    const width = Math.floor(Math.max(availableWidth, scale * sideX + margins));
    const height = Math.floor(scale * sideY + margins);
    const [imageWidth, imageHeight] = [scale * grid.width, scale * grid.height];
    const [left, top] = [(width - imageWidth) / 2, (height - imageHeight) / 2];
    this.#layout = { left, bottom: top + imageHeight, scale, width, height };
    this.#svg.setAttribute("width", width);
    this.#svg.setAttribute("height", height);
    this.#mapLayer.replaceChildren(
      createSvgElement("image", { href: grid.image, x: left, y: top, width: imageWidth, height: imageHeight }),
    );
  }

  #drawMarkers() {
    const { markers, targets, selected, robot } = this.#data;
    const objects = markers.filter((marker) => marker.fill);
    const highlighted = new Set([...targets, ...(selected ? [selected] : [])].map((position) => {
      const measureDistance = (marker) => Math.hypot(marker.position[0] - position[0], marker.position[1] - position[1]);
      return objects
        .filter((marker) => measureDistance(marker) < TARGET_MATCH_METRES)
        .sort((a, b) => measureDistance(a) - measureDistance(b))[0];
    }));
    const getKind = (marker) => (highlighted.has(marker) ? "target" : marker.fill ? "object" : "room");
    const toBox = (position, radius) => {
      const [x, y] = this.#toPixels(position);
      return { x, y, width: 2 * radius, height: 2 * radius };
    };
    const dotBoxes = objects.map((marker) => toBox(marker.position, OBJECT_RADIUS_PIXELS));
    if (robot) dotBoxes.push(toBox(robot, TARGET_RADIUS_PIXELS));
    const labelBoxes = targets.map((position) => toBox(position, TARGET_RADIUS_PIXELS));
    const labels = Object.keys(LABEL_STYLES).flatMap((kind) =>
      markers
        .filter((marker) => getKind(marker) === kind)
        .flatMap((marker) => this.#placeLabel(marker, kind, labelBoxes, dotBoxes)),
    );
    this.#markerLayer.replaceChildren(
      selected ? createCircle(this.#toPixels(selected), TARGET_RADIUS_PIXELS, "selected") : "",
      ...objects.map(({ name, position, fill }) => {
        const dot = createCircle(this.#toPixels(position), OBJECT_RADIUS_PIXELS, "object");
        dot.setAttribute("fill", fill);
        dot.append(createSvgElement("title", {}, name));
        return dot;
      }),
      ...targets.map((position) => createCircle(this.#toPixels(position), TARGET_RADIUS_PIXELS, "target")),
      ...labels,
    );
  }

  /** Return the label at the first free position and add it to `labelBoxes`; nothing if none is free. */
  #placeLabel(marker, kind, labelBoxes, dotBoxes) {
    const { size, weight, gaps } = LABEL_STYLES[kind];
    this.#textContext.font = `${weight} ${size}px system-ui, sans-serif`;
    const width = this.#textContext.measureText(marker.name).width + 2 * LABEL_PADDING_PIXELS;
    const height = size * LABEL_LINE_HEIGHT;
    const [x, y] = this.#toPixels(marker.position);
    const candidates = gaps
      .flatMap((gap) => LABEL_DIRECTIONS.map(([dx, dy]) => (
        { x: x + dx * (gap + width / 2), y: y + dy * (gap + height / 2), width, height }
      )))
      .filter((box) => Math.abs(box.x - this.#layout.width / 2) <= (this.#layout.width - width) / 2)
      .filter((box) => Math.abs(box.y - this.#layout.height / 2) <= (this.#layout.height - height) / 2)
      .filter((box) => !labelBoxes.some((other) => doBoxesOverlap(box, other)));
    // The label of a room or a target may cover a dot, if it cannot avoid them all.
    const box =
      candidates.find((candidate) => !dotBoxes.some((dot) => doBoxesOverlap(candidate, dot))) ??
      (kind === "object" ? null : candidates[0]);
    if (!box) return [];
    labelBoxes.push(box);
    const style = { "font-size": size, "font-weight": weight, "text-anchor": "middle" };
    return [createSvgElement("text", { x: box.x, y: box.y, class: kind, ...style }, marker.name)];
  }

  #drawRoute() {
    const { grid, route, plan, robot } = this.#data;
    const createLine = (points, className) =>
      createSvgElement("polyline", { class: className, points: points.map((point) => this.#toPixels(point)).join(" ") });
    this.#routeLayer.replaceChildren(
      createLine(route, "route"),
      createLine(plan, "plan"),
      route.length ? createCircle(this.#toPixels(route[0]), OBJECT_RADIUS_PIXELS + 1, "start") : "",
    );
    if (!robot) return;
    const degrees = ((grid.origin[2] - robot[2]) * 180) / Math.PI; // SVG angles are clockwise
    const transform = `translate(${this.#toPixels(robot)}) rotate(${degrees})`;
    this.#robotLayer.replaceChildren(
      createSvgElement("path", { class: "robot", d: "M11 0 L-8 -8 L-4 0 L-8 8 Z", transform }),
    );
  }
}
