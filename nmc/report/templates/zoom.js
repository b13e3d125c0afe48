const ZOOM_STEP = 1.6, DRAG_PIXELS = 4, KEY_PIXELS = 40;

/**
 * A canvas that can be zoomed and dragged. `box` is the part of the world that it shows: [x0, y0, x1, y1], y upward.
 * Options: `draw(context)`; `hover(x, y)` and `click(x, y)`, in the world; `square`, for one scale on both axes;
 * `margin`, the pixels kept for axes at the left and the bottom; `closest`, the least width and height of `box`.
 */
class Zoomable {
  constructor(canvas, options) {
    Object.assign(this, {canvas, square: false, margin: [0, 0], hover() {}, click() {}}, options);
    canvas.view = this;
    this.listenToPointer();
    canvas.addEventListener("keydown", event => this.onKey(event));
    canvas.addEventListener("wheel", event => this.onWheel(event), {passive: false});
    new ResizeObserver(() => this.wanted && this.refit()).observe(canvas);
  }

  x(world) { return this.margin[0] + (world - this.box[0]) * this.scaleX; }
  y(world) { return (this.box[3] - world) * this.scaleY; }
  world({offsetX, offsetY}) {
    return [this.box[0] + (offsetX - this.margin[0]) / this.scaleX, this.box[3] - offsetY / this.scaleY];
  }

  /** Show `home`, and never more than `limits`. */
  open(limits, home = limits) {
    Object.assign(this, {limits, home});
    this.show(home);
  }

  show(box) {
    this.wanted = box;
    this.width = this.canvas.clientWidth - this.margin[0];
    this.height = this.canvas.clientHeight - this.margin[1];
    if (this.width <= 0 || this.height <= 0) return;  // hidden for now
    const [wanted, limits] = [box, this.limits].map(each => this.square ? this.squared(each) : each);
    const [[x0, x1], [y0, y1]] = [0, 1].map(axis => {
      const span = Math.min(wanted[axis + 2] - wanted[axis], limits[axis + 2] - limits[axis]);
      const low = Math.max(limits[axis], Math.min(wanted[axis], limits[axis + 2] - span));
      return [low, low + span];
    });
    this.box = [x0, y0, x1, y1];
    this.scaleX = this.width / (x1 - x0);
    this.scaleY = this.height / (y1 - y0);
    this.redraw();
  }

  /** At once, since a page that is being printed waits for no frame. */
  refit() {
    this.show(this.wanted);
    this.paint();
  }

  squared([x0, y0, x1, y1]) {
    const perPixel = Math.max((x1 - x0) / this.width, (y1 - y0) / this.height);
    const [x, y, across, up] = [(x0 + x1) / 2, (y0 + y1) / 2, perPixel * this.width / 2, perPixel * this.height / 2];
    return [x - across, y - up, x + across, y + up];
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => this.paint());
  }

  paint() {
    cancelAnimationFrame(this.pending);
    this.pending = null;
    if (!this.box) return;
    const {canvas} = this, context = canvas.getContext("2d");
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "12px system-ui, sans-serif";
    this.draw(context);
  }

  /** By these factors along x and y, keeping the point `about` in its place. */
  zoom(factors, about = [0, 1].map(axis => (this.box[axis] + this.box[axis + 2]) / 2)) {
    const allowed = factors.map((factor, axis) => Math.min(factor, Math.max((this.box[axis + 2] - this.box[axis]) / this.closest[axis], 1)));
    const factorOf = axis => this.square ? Math.min(...allowed) : allowed[axis];
    this.show(this.box.map((edge, i) => about[i % 2] + (edge - about[i % 2]) / factorOf(i % 2)));
  }

  move(pixelsX, pixelsY) {
    this.show(this.box.map((edge, i) => edge + (i % 2 ? pixelsY / this.scaleY : -pixelsX / this.scaleX)));
  }

  /** Each button says in data-zoom how many steps it zooms along x and y. "0 0" goes back to the first view. */
  connect(buttons) {
    for (const button of buttons) {
      const steps = button.dataset.zoom.split(" ").map(Number);
      button.onclick = () => steps.some(Boolean) ? this.zoom(steps.map(step => ZOOM_STEP ** step)) : this.show(this.home);
    }
  }

  /** A wheel that only passes over the canvas still scrolls the page. */
  onWheel(event) {
    if (!event.ctrlKey && document.activeElement !== this.canvas) return;
    event.preventDefault();
    const factor = ZOOM_STEP ** -Math.max(-1, Math.min(event.deltaY / 100, 1));
    this.zoom([factor, factor], this.world(event));
  }

  onKey(event) {
    const step = {"+": 1, "=": 1, "-": -1}[event.key];
    const way = {ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1]}[event.key];
    if (event.ctrlKey || event.metaKey || !(step || way)) return;
    event.preventDefault();
    if (step) this.zoom([ZOOM_STEP ** step, ZOOM_STEP ** step]);
    else this.move(way[0] * KEY_PIXELS, way[1] * KEY_PIXELS);
  }

  listenToPointer() {
    const {canvas} = this;
    let last = null, dragged = 0;
    canvas.onpointerdown = event => {
      [last, dragged] = [event, 0];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event => {
      if (!last) return this.hover(...this.world(event));
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, dragged] = [event, dragged + Math.abs(dx) + Math.abs(dy)];
      this.move(dx, dy);
    };
    canvas.onpointerup = canvas.onpointercancel = () => { last = null; };
    canvas.onclick = event => dragged < DRAG_PIXELS && this.click(...this.world(event));
    canvas.ondblclick = event => this.zoom([ZOOM_STEP ** 2, ZOOM_STEP ** 2], this.world(event));
  }
}
