/** What the template stored with `parts.data(name, value)`. */
const pageData = name => JSON.parse(document.getElementById(`${name}-data`).textContent);

/** An element with children. A string among them becomes text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const MOST_SVG_ROWS = 1000;

/** Draw each plot that the page has a place for, as wide as that place. Returns the Vega views by name. */
async function drawPlots() {
  const {specs, datasets, config} = pageData("plots");
  const views = new Map();
  for (const place of document.querySelectorAll("[data-plot]")) {
    const spec = specs[place.dataset.plot], rows = datasets[spec.data.name];
    const fitted = {...spec, width: "container", autosize: {type: "fit-x", contains: "padding"}};
    const options = {actions: false, renderer: rows.length > MOST_SVG_ROWS ? "canvas" : "svg"};
    const drawn = await vegaEmbed(place, {...fitted, datasets: {[spec.data.name]: rows}, config}, options);
    views.set(place.dataset.plot, drawn.view);
  }
  return views;
}
