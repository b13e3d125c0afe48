const found = pageData("found");

/** Show a point's settings, figures and command beside its network's plot. */
function choose(section, number) {
  const point = found.points[number];
  const rows = (names, values) => values.map((value, place) =>
    element("tr", {}, element("th", {}, names[place]), element("td", {}, value)));
  const how = point.command.startsWith("nmc.")
    ? "To build it, in Python, where each object goes by the name of its argument:"
    : "To build it, run this in the folder where the sweep was started:";
  section.querySelector(".chosen").replaceChildren(
    element("h3", {}, `Point ${number}`),
    element("table", {}, ...rows(found.settings, point.settings), ...rows(found.figures, point.figures)),
    element("p", {className: "bad"}, point.reason && `${point.status}: ${point.reason}`),
    element("ul", {className: "muted"}, ...point.reservations.map(line => element("li", {}, line))),
    element("p", {className: "muted"}, how),
    element("pre", {}, point.command),
  );
  for (const button of section.querySelectorAll("[data-point]")) {
    button.setAttribute("aria-pressed", Number(button.dataset.point) === number);
  }
  views.get(section.dataset.draws)?.signal("chosen", number).runAsync();
}

for (const section of document.querySelectorAll("section")) {
  choose(section, Number(section.dataset.first));
  views.get(section.dataset.draws)?.addEventListener("click", (event, item) => {
    if (item?.datum?.point !== undefined) choose(section, item.datum.point);
  });
  for (const button of section.querySelectorAll("[data-point]")) {
    button.addEventListener("click", () => {
      choose(section, Number(button.dataset.point));
      section.querySelector(".chosen").scrollIntoView({block: "nearest"});
    });
  }
}
