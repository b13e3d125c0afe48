const SPIKE_COLOURS = {same: "#a3abb5", missing: "#1f6fd0", extra: "#e0560b"};
const TICK_PIXELS = 60;
/** Two values count as the same within this share of the layer's largest. */
const SAME_VALUE = 0.01;

/** One layer's spikes in floating point and on the chip, from nmc/report/raster.py. */
class RasterView {
  constructor(section, data) {
    this.data = data;
    [this.choice, this.caption, this.legend, this.status] = ["select", ".caption", ".legend", ".status"].map(part => section.querySelector(part));
    this.choice.append(...data.layers.map((layer, index) => new Option(layer.label, index)));
    this.choice.value = data.worst;
    this.choice.onchange = () => this.open();
    const describe = (x, y) => this.describe(x, y);
    const options = {margin: [52, 34], closest: [8, 4], draw: context => this.draw(context), hover: describe, click: describe};
    this.view = new Zoomable(section.querySelector("canvas"), options);
    this.view.connect(section.querySelectorAll("[data-zoom]"));
  }

  async open() {
    const index = this.choice.value, layer = this.data.layers[index], cells = await unpacked(layer.cells);
    if (index !== this.choice.value) return;
    const peak = Math.max(largest(cells.reference.map(Math.abs)), largest(cells.chip.map(Math.abs)));
    const tolerance = layer.spiking ? 0 : SAME_VALUE * peak, kinds = {same: [], missing: [], extra: []};
    cells.chip.forEach((value, cell) => {
      const apart = value - cells.reference[cell];
      kinds[Math.abs(apart) <= tolerance ? "same" : apart < 0 ? "missing" : "extra"].push(cell);
    });
    Object.assign(this, {layer, cells, kinds, peak});
    this.explain();
    this.view.open([-0.5, -0.5, layer.stepsShown - 0.5, layer.size - 0.5]);
    this.view.paint();
  }

  explain() {
    const {layer, kinds} = this, [reference, chip] = layer.totals;
    const totals = layer.spiking ? `${counted(chip, "spike")} on the chip and ${digits(reference)} in floating point` : "graded values, drawn darker where they are larger or differ more";
    const thinned = layer.stride > 1 ? ` One neuron in ${whole(layer.stride)} is drawn.` : "";
    const cut = layer.stepsShown < layer.steps ? ` The first ${whole(layer.stepsShown)} of ${whole(layer.steps)} steps are drawn.` : "";
    this.caption.replaceChildren(element("b", {}, layer.name), ` in sample ${whole(this.data.sample)}: ${totals}.${thinned}${cut}`);
    const words = {same: layer.spiking ? "the same in both" : "within 1% of the largest value", missing: "less on the chip", extra: "more on the chip"};
    this.legend.replaceChildren(...Object.keys(kinds).map(kind => swatch(`background:${SPIKE_COLOURS[kind]}`, `${words[kind]} (${whole(kinds[kind].length)})`)));
    this.status.textContent = "";
  }

  draw(context) {
    const {view, layer, cells} = this, [x0, y0, x1, y1] = view.box;
    const fitted = (pixels, most) => Math.min(Math.max(0.8 * pixels, 1.5), layer.spiking ? most : Infinity);
    const width = fitted(view.scaleX, 12), height = fitted(view.scaleY * layer.stride, 24);
    for (const [kind, members] of Object.entries(this.kinds)) {
      context.fillStyle = SPIKE_COLOURS[kind];
      for (const cell of members) {
        const step = cells.step[cell], neuron = cells.neuron[cell];
        if (step < x0 - 1 || step > x1 + 1 || neuron < y0 - 1 || neuron > y1 + 1) continue;
        if (!layer.spiking) context.globalAlpha = this.strength(kind, cell);
        context.fillRect(view.x(step) - width / 2, view.y(neuron) - height / 2, width, height);
      }
    }
    context.globalAlpha = 1;
    this.drawAxes(context);
  }

  strength(kind, cell) {
    const {chip, reference} = this.cells;
    if (kind === "same") return 0.1 + 0.9 * Math.abs(chip[cell]) / this.peak;
    return Math.min(0.25 + 3 * Math.abs(chip[cell] - reference[cell]) / this.peak, 1);
  }

  drawAxes(context) {
    const {view} = this, [left, bottom] = view.margin, [x0, y0, x1, y1] = view.box;
    context.clearRect(0, 0, left, view.height + bottom);
    context.clearRect(0, view.height, left + view.width, bottom);
    context.strokeStyle = "#c4c9d0";
    context.strokeRect(left + 0.5, 0.5, view.width - 1, view.height);
    Object.assign(context, {fillStyle: "#5b6470", textAlign: "center", textBaseline: "middle"});
    for (const step of ticks(x0, x1, view.width)) context.fillText(whole(step), view.x(step), view.height + 10);
    context.fillText("step", left + view.width / 2, view.height + 26);
    context.textAlign = "right";
    for (const neuron of ticks(y0, y1, view.height)) context.fillText(whole(neuron), left - 4, Math.max(view.y(neuron), 6));
    context.rotate(-Math.PI / 2);
    context.textAlign = "center";
    context.fillText("neuron", -view.height / 2, 6);
  }

  describe(x, y) {
    const {layer, cells} = this, step = Math.round(x), neuron = Math.round(y / layer.stride) * layer.stride;
    if (step < 0 || step >= layer.stepsShown || neuron < 0 || neuron >= layer.size) return;
    const cell = cells.step.findIndex((each, index) => each === step && cells.neuron[index] === neuron);
    const [chip, reference] = [cells.chip, cells.reference].map(values => digits(values[cell] ?? 0));
    this.status.textContent = `Neuron ${whole(Math.abs(neuron))}, step ${whole(Math.abs(step))}: ${chip} on the chip, ${reference} in floating point.`;
  }
}

/** Round whole numbers from `low` to `high`, far enough apart for an axis of so many pixels. */
function ticks(low, high, pixels) {
  const least = Math.max((high - low) * TICK_PIXELS / pixels, 1), power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map(multiple => multiple * power).find(each => each >= least);
  const first = Math.abs(Math.ceil(low / step));
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, index) => (first + index) * step);
}
