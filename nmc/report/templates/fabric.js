const LIVE = 0, DEAD = 1;
const LAYER_COLOURS = ["#4c78a8", "#f58518", "#54a24b", "#72b7b2", "#eeca3b", "#b279a2", "#ff9da6", "#9d755d", "#9ecae9", "#88d27a"];
const ADDED_COLOUR = "#8d949c", IDLE_COLOUR = "#f1f3f5", IDLE_LINK_COLOUR = "#dde1e6", MARK_COLOUR = "#d0009b";
const DEAD_COLOUR = "#26282b", CROSS_COLOUR = "#ff5a52", UNAVAILABLE_COLOUR = "#c4c9d0";
const SHADES = 16, MOST_IN_LEGEND = 20, STRIPE_PIXELS = 8, FOCUS_TILES = 6, HIT_PIXELS = 6, SMALL_MACHINE = 200;
const TINY_TILE_PIXELS = 14, NAMED_TILE_PIXELS = 50, TAG_PIXELS = 22, BEND = 0.4;
const ramp = (from, to) => Array.from({length: SHADES}, (_, shade) => `rgb(${from.map((low, i) => Math.round(low + (to[i] - low) * shade / (SHADES - 1)))})`);
const CORE_SHADES = ramp([208, 226, 244], [18, 82, 166]), LINK_SHADES = ramp([250, 214, 150], [176, 52, 6]);
const shadeOf = share => Math.min(Math.round(share * (SHADES - 1)), SHADES - 1);
const nanoseconds = time => time < 1e3 ? `${digits(time)} ns` : time < 1e6 ? `${digits(time / 1e3)} µs` : `${digits(time / 1e6)} ms`;

/** The data of nmc/report/fabric_view.py, with what follows from it. Cores, links and routers are numbered as drawn. */
class Fabric {
  constructor(data) {
    Object.assign(this, data);
    const {cores, links, holdings} = data;
    this.held = Array.from(cores.x, () => []);
    holdings.core.forEach((core, i) => this.held[core].push([holdings.population[i], holdings.neurons[i]]));
    this.load = links.forth.map((packets, link) => Math.max(packets, links.back[link]));
    this.mostLoad = largest(this.load);
    this.busiestLink = this.mostLoad ? this.load.indexOf(this.mostLoad) : -1;
    this.traffic = cores.sent || cores.received ? cores.x.map((_, core) => (cores.sent?.[core] ?? 0) + (cores.received?.[core] ?? 0)) : null;
    const own = this.populations.filter((each, index) => !each.added && holdings.population.includes(index));
    own.forEach((population, rank) => { population.colour = LAYER_COLOURS[rank % LAYER_COLOURS.length]; });
  }

  routerOf(core) { return Math.floor(core / this.coresPerRouter); }
  coreName(core) { return `Core ${core % this.coresPerRouter} at ${this.routers.name[this.routerOf(core)]}`; }
  linkName(link) { return `The link between ${this.routers.name[this.links.near[link]]} and ${this.routers.name[this.links.far[link]]}`; }
  centreOf(core) { return [this.cores.x[core] + this.cores.size[0] / 2, this.cores.y[core] + this.cores.size[1] / 2]; }

  /** Lines as [x, y, x2, y2]. A link that wraps round a grid is a stub at each edge, and one between far tiles bends. */
  linesOf(link) {
    const {routers: {x, y}, links} = this, near = links.near[link], far = links.far[link];
    const length = Math.hypot(x[far] - x[near], y[far] - y[near]);
    if (!this.isGrid && length >= 2 && Math.max(near, far) < this.tiles) {
      const bend = [(x[near] + x[far]) / 2 - BEND * (y[far] - y[near]) / length, (y[near] + y[far]) / 2 + BEND * (x[far] - x[near]) / length];
      return [[x[near], y[near], ...bend], [...bend, x[far], y[far]]];
    }
    if (links.x2[link] === x[far] && links.y2[link] === y[far]) return [[x[near], y[near], x[far], y[far]]];
    const dx = 0.65 * (links.x2[link] - x[near]), dy = 0.65 * (links.y2[link] - y[near]);
    return [[x[near], y[near], x[near] + dx, y[near] + dy], [x[far], y[far], x[far] - dx, y[far] - dy]];
  }

  /** The box round the routers that pass `test`. */
  boxOf(test, padding = 0.75) {
    const box = [Infinity, Infinity, -Infinity, -Infinity], {x, y} = this.routers;
    for (let router = 0; router < x.length; router++) {
      if (!test(router)) continue;
      box.splice(0, 4, Math.min(box[0], x[router] - padding), Math.min(box[1], y[router] - padding), Math.max(box[2], x[router] + padding), Math.max(box[3], y[router] + padding));
    }
    return box;
  }

  /** Each way to colour the cores: a name, and for all but the layers a value for each core, its top and its words. */
  colourings() {
    const scaled = (name, values, words, top) => values ? [{name, values, words, top: top ?? largest(values)}] : [];
    return [
      ...scaled("time", this.cores.time, time => `${nanoseconds(time)} of work a step`),
      ...scaled("traffic", this.traffic, packets => `${counted(packets, "packet")} in and out`),
      {name: "layers"},
      ...this.cores.resources.flatMap(({name, use, limit}) => scaled(name, use, used => `${digits(used)} of ${digits(limit)} ${name}`, limit)),
    ];
  }
}

/** The picture of a fabric. */
class FabricView {
  constructor(section, fabric) {
    [this.choice, this.legend, this.status] = ["select", ".legend", ".status"].map(part => section.querySelector(part));
    Object.assign(this, {fabric, panel: new FabricPanel(section.querySelector(".panel"), fabric), colourings: fabric.colourings()});
    this.lines = Array.from(fabric.load, (_, link) => fabric.linesOf(link));
    this.chips = this.chipBoxes();
    this.choice.append(...this.colourings.map(({name}, index) => new Option(name, index)));
    this.choice.onchange = () => this.recolour();
    this.view = new Zoomable(section.querySelector("canvas"), {
      square: true,
      closest: [1.5, 1.5],
      draw: context => this.draw(context),
      hover: (x, y) => { this.status.textContent = this.describe(this.partAt(x, y)); },
      click: (x, y) => this.select(this.partAt(x, y) ?? this.selected),
    });
    this.view.connect(section.querySelectorAll("[data-zoom]"));
    this.connectMarks(section);
    this.view.open(fabric.boxOf(() => true), this.homeBox());
    this.select({core: fabric.cores.busiest});
    this.recolour();
    this.view.paint();
  }

  connectMarks(section) {
    const {fabric} = this, toLink = section.querySelector(".to-link");
    section.querySelector(".to-core").onclick = () => this.goTo({core: fabric.cores.busiest}, fabric.centreOf(fabric.cores.busiest));
    toLink.onclick = () => this.goTo({link: fabric.busiestLink}, this.middleOf(fabric.busiestLink));
    toLink.hidden = fabric.busiestLink < 0;
  }

  middleOf(link) {
    const [x, y, x2, y2] = this.lines[link][0];
    return [(x + x2) / 2, (y + y2) / 2];
  }

  /** All of a small machine. Of a large one, the part that works or is dead. */
  homeBox() {
    const {fabric} = this, matters = new Set();
    fabric.held.forEach((held, core) => (held.length || fabric.cores.state[core] === DEAD) && matters.add(fabric.routerOf(core)));
    fabric.load.forEach((packets, link) => (packets || fabric.links.dead[link]) && matters.add(fabric.links.near[link]).add(fabric.links.far[link]));
    return fabric.held.length <= SMALL_MACHINE ? fabric.boxOf(() => true) : fabric.boxOf(router => matters.has(router), 1.5);
  }

  /** Outlines, unless there is one chip or each is one tile. */
  chipBoxes() {
    const {chip} = this.fabric.routers, chips = new Set(chip.slice(0, this.fabric.tiles));
    if (chips.size === 1 || chips.size === this.fabric.tiles) return [];
    return [...chips].map(each => this.fabric.boxOf(router => router < this.fabric.tiles && chip[router] === each, 0.45));
  }

  goTo(part, [x, y]) {
    const half = Math.min(FOCUS_TILES, this.view.box[3] - this.view.box[1], this.view.box[2] - this.view.box[0]) / 2;
    this.view.show([x - half, y - half, x + half, y + half]);
    this.select(part);
  }

  select(part) {
    this.selected = part;
    if ("core" in part) this.panel.showCore(part.core);
    else this.panel.showLink(part.link);
    this.view.redraw();
  }

  partAt(x, y) {
    const {cores} = this.fabric, [width, height] = cores.size;
    const core = cores.x.findIndex((left, i) => left <= x && x < left + width && cores.y[i] <= y && y < cores.y[i] + height);
    if (core >= 0) return {core};
    let nearest = null, least = HIT_PIXELS / this.view.scaleX;
    this.lines.forEach((lines, link) => lines.forEach(line => {
      const distance = distanceToLine(x, y, line);
      if (distance < least) [nearest, least] = [{link}, distance];
    }));
    return nearest;
  }

  describe(part) {
    const {fabric, colouring} = this;
    if (!part) return "";
    if ("link" in part) return `${fabric.linkName(part.link)}: ${fabric.links.dead[part.link] ? "dead" : `${counted(fabric.load[part.link], "packet")} in the busier direction`}.`;
    const held = fabric.held[part.core], layers = held.map(([index, neurons]) => `${whole(neurons)} of ${fabric.populations[index].label}`);
    const words = !held.length ? this.panel.whyEmpty(part.core) : colouring.values ? colouring.words(colouring.values[part.core]) : layers.slice(0, 3).join(", ") + (layers.length > 3 ? ", …" : "");
    return `${fabric.coreName(part.core)}: ${words}.`;
  }

  recolour() {
    const {fabric} = this, colouring = this.colouring = this.colourings[this.choice.value];
    const scale = (shades, words) => swatch(`width:70px;background:linear-gradient(to right,${shades})`, `0 to ${words}`);
    const layers = fabric.populations.filter(each => each.colour), states = new Set(fabric.cores.state);
    const keys = colouring.values ? [scale(CORE_SHADES, colouring.words(colouring.top))] : [
      ...layers.slice(0, MOST_IN_LEGEND).map(each => swatch(`background:${each.colour}`, each.label)),
      layers.length > MOST_IN_LEGEND && `and ${whole(layers.length - MOST_IN_LEGEND)} more`,
      fabric.populations.some(each => each.added) && swatch(`background:${ADDED_COLOUR}`, "added by nmc"),
    ];
    const others = [
      fabric.mostLoad > 0 && scale(LINK_SHADES, `${counted(fabric.mostLoad, "packet")} on a link, one way`),
      swatch(`border:2px solid ${MARK_COLOUR}`, "busiest"),
      fabric.held.some((held, core) => !held.length && fabric.cores.state[core] === LIVE) && swatch(`background:${IDLE_COLOUR};border:1px solid #c4c9d0`, "unused"),
      (states.has(DEAD) || fabric.links.dead.includes(1)) && swatch(`background:${DEAD_COLOUR}`, "dead, with a cross"),
      largest(fabric.cores.state) > DEAD && swatch(`background:${UNAVAILABLE_COLOUR}`, "not available"),
    ];
    this.legend.replaceChildren(...[...keys, ...others].filter(Boolean));
    this.view.redraw();
  }

  draw(context) {
    // Links lie on top where they pass over tiles, and where they are the subject but too short to see between them.
    const linksOnTop = !this.fabric.isGrid || (this.colouring.values === this.fabric.traffic && this.view.scaleX < TINY_TILE_PIXELS);
    this.drawChips(context);
    if (!linksOnTop) this.drawLinks(context);
    this.drawCores(context);
    if (linksOnTop) this.drawLinks(context);
    this.drawNames(context);
    this.drawSwitches(context);
    this.drawMarks(context);
  }

  drawChips(context) {
    const {view} = this;
    context.strokeStyle = "#8d949c";
    for (const [x0, y0, x1, y1] of this.chips) context.strokeRect(view.x(x0), view.y(y1), (x1 - x0) * view.scaleX, (y1 - y0) * view.scaleY);
  }

  inSight(x, y, x2 = x, y2 = y) {
    const [x0, y0, x1, y1] = this.view.box;
    return Math.max(x, x2) > x0 - 1 && Math.min(x, x2) < x1 + 1 && Math.max(y, y2) > y0 - 1 && Math.min(y, y2) < y1 + 1;
  }

  linkWidth(share) {
    return Math.max(Math.min(this.view.scaleX, 90) * (this.fabric.isGrid ? 0.05 + 0.17 * share : 0.03 + 0.07 * share), 1);
  }

  /** One stroke for each line: a single path of thousands of lines is far slower to draw. */
  strokeLink(context, link, colour, width) {
    const {view} = this;
    context.strokeStyle = colour;
    context.lineWidth = width;
    for (const [x, y, x2, y2] of this.lines[link]) {
      if (!this.inSight(x, y, x2, y2)) continue;
      context.beginPath();
      context.moveTo(view.x(x), view.y(y));
      context.lineTo(view.x(x2), view.y(y2));
      context.stroke();
    }
  }

  drawLinks(context) {
    const {load, mostLoad, links, busiestLink} = this.fabric;
    this.lightestFirst ??= [...load.keys()].sort((a, b) => load[a] - load[b]);
    for (const link of this.lightestFirst) {
      const share = load[link] && load[link] / mostLoad, width = this.linkWidth(share);
      if (link === this.selected.link) this.strokeLink(context, link, "#1c232b", width + 10);
      if (link === busiestLink) this.strokeLink(context, link, MARK_COLOUR, width + 6);
      if (links.dead[link]) this.drawDeadLink(context, link);
      else this.strokeLink(context, link, share ? LINK_SHADES[shadeOf(share)] : IDLE_LINK_COLOUR, width);
    }
  }

  drawDeadLink(context, link) {
    const [x, y] = this.middleOf(link), side = Math.max(Math.min(0.14 * this.view.scaleX, 14), 4);
    context.setLineDash([3, 3]);
    this.strokeLink(context, link, DEAD_COLOUR, this.linkWidth(0));
    context.setLineDash([]);
    cross(context, [this.view.x(x) - side / 2, this.view.y(y) - side / 2, side, side], CROSS_COLOUR);
  }

  /** In pixels: [left, top, width, height]. */
  rectangleOf(core) {
    const {view} = this, {x, y, size} = this.fabric.cores, width = size[0] * view.scaleX, height = size[1] * view.scaleY;
    const gap = this.fabric.coresPerRouter > 1 ? Math.min(0.06 * width, 2) : 0;
    return [view.x(x[core]) + gap, view.y(y[core]) - height + gap, width - 2 * gap, height - 2 * gap];
  }

  drawCores(context) {
    const {cores, held} = this.fabric, {values, top} = this.colouring;
    for (let core = 0; core < held.length; core++) {
      if (!this.inSight(cores.x[core], cores.y[core])) continue;
      const rectangle = this.rectangleOf(core), state = cores.state[core];
      if (this.fabric.coresPerRouter > 1 && core % this.fabric.coresPerRouter === 0) this.clearTile(context, core);
      if (held[core].length && !values) this.drawLayers(context, rectangle, held[core]);
      else {
        const empty = state === LIVE ? IDLE_COLOUR : state === DEAD ? DEAD_COLOUR : UNAVAILABLE_COLOUR;
        context.fillStyle = held[core].length ? CORE_SHADES[shadeOf(values[core] / top)] : empty;
        context.fillRect(...rectangle);
      }
      if (state !== LIVE && rectangle[2] > 4) cross(context, rectangle, state === DEAD ? CROSS_COLOUR : "#fff", 0.25);
    }
  }

  /** Else links would show between its cores. */
  clearTile(context, firstCore) {
    const {view} = this, {cores, tileSide} = this.fabric, side = tileSide * view.scaleX;
    context.clearRect(view.x(cores.x[firstCore]), view.y(cores.y[firstCore]) - side, side, side);
  }

  /** The user's own names for routers. */
  drawNames(context) {
    const {view} = this, {routers, tiles, tileSide, hasNames} = this.fabric;
    if (!hasNames || view.scaleX < NAMED_TILE_PIXELS) return;
    Object.assign(context, {fillStyle: "#1c232b", textAlign: "center", textBaseline: "top"});
    routers.name.forEach((name, router) => {
      const below = router < tiles ? tileSide * view.scaleY / 2 + 4 : 12;
      context.fillText(name, view.x(routers.x[router]), view.y(routers.y[router]) + below, 0.9 * view.scaleX);
    });
  }

  /** A stripe for each population, as wide as its share. A small core shows only its largest. */
  drawLayers(context, [left, top, width, height], held) {
    const shown = width < STRIPE_PIXELS ? [held.reduce((most, each) => each[1] > most[1] ? each : most)] : held;
    const total = shown.reduce((sum, [, neurons]) => sum + neurons, 0);
    for (const [index, neurons] of shown) {
      context.fillStyle = this.fabric.populations[index].colour ?? ADDED_COLOUR;
      context.fillRect(left, top, width * neurons / total, height);
      left += width * neurons / total;
    }
  }

  /** A switch is round, and a segment of a bus is square. */
  drawSwitches(context) {
    const {view} = this, {routers, tiles} = this.fabric, radius = Math.max(Math.min(0.09 * view.scaleX, 9), 1.5);
    Object.assign(context, {fillStyle: "#fff", strokeStyle: "#5b6470", lineWidth: Math.min(radius / 2, 1.5)});
    for (let router = tiles; router < routers.x.length; router++) {
      context.beginPath();
      context.roundRect(view.x(routers.x[router]) - radius, view.y(routers.y[router]) - radius, 2 * radius, 2 * radius, routers.lanes[router] ? 0 : radius);
      context.fill();
      context.stroke();
    }
  }

  drawMarks(context) {
    const {fabric, view} = this, {busiest} = fabric.cores;
    const outline = (core, colour, grown) => {
      const [left, top, width, height] = this.rectangleOf(core);
      Object.assign(context, {strokeStyle: colour, lineWidth: 2.5});
      context.strokeRect(left - grown, top - grown, width + 2 * grown, height + 2 * grown);
    };
    if ("core" in this.selected && this.selected.core !== busiest) outline(this.selected.core, "#1c232b", 1.5);
    outline(busiest, MARK_COLOUR, 1.5);
    const [left, top, width, height] = this.rectangleOf(busiest);
    const link = fabric.busiestLink < 0 ? null : this.middleOf(fabric.busiestLink);
    const side = link && view.y(link[1]) < top ? 1 : -1;  // the tags point away from each other
    this.drawTag(context, "busiest core", left + width / 2, side > 0 ? top + height : top, side);
    if (link) this.drawTag(context, "busiest link", view.x(link[0]), view.y(link[1]), -side);
  }

  /** A label on a short stalk, above (-1) or below (1) its point. */
  drawTag(context, words, x, y, side) {
    const {width, height} = this.view, half = context.measureText(words).width / 2 + 4;
    if (x < 0 || x > width || y < 0 || y > height) return;
    const hasRoom = Math.abs(y + TAG_PIXELS * side - height / 2) < height / 2 - 8;
    const middle = Math.max(half, Math.min(x, width - half)), level = y + TAG_PIXELS * (hasRoom ? side : -side);
    Object.assign(context, {fillStyle: MARK_COLOUR, textAlign: "center", textBaseline: "middle"});
    context.fillRect(x - 1, y, 2, level - y);
    context.fillRect(middle - half, level - 8, 2 * half, 16);
    context.fillStyle = "#fff";
    context.fillText(words, middle, level + 1);
  }
}

function cross(context, [left, top, width, height], colour, inset = 0) {
  const [x0, y0, x1, y1] = [left + inset * width, top + inset * height, left + (1 - inset) * width, top + (1 - inset) * height];
  Object.assign(context, {strokeStyle: colour, lineWidth: Math.max(1, Math.min(width / 4, 2.5))});
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.moveTo(x0, y1);
  context.lineTo(x1, y0);
  context.stroke();
}

function distanceToLine(x, y, [x0, y0, x1, y1]) {
  const dx = x1 - x0, dy = y1 - y0;
  const along = Math.max(0, Math.min(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 1));
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}
