/** What the chosen core or link holds and carries. */
class FabricPanel {
  constructor(box, fabric) {
    Object.assign(this, {box, fabric});
  }

  whyEmpty(core) {
    return ["unused", "dead", "not available: absent, or kept for the chip's own use"][this.fabric.cores.state[core]];
  }

  show(title, isBusiest, ...parts) {
    const mark = isBusiest ? [" ", element("span", {className: "mark"}, "busiest")] : [];
    this.box.replaceChildren(element("h3", {}, title, ...mark), ...parts);
  }

  showLink(link) {
    const {fabric} = this, {links} = fabric, [near, far] = [links.near[link], links.far[link]].map(router => fabric.routers.name[router]);
    const rows = [[`packets from ${near}`, digits(links.forth[link])], [`packets from ${far}`, digits(links.back[link])]];
    this.show(fabric.linkName(link), link === fabric.busiestLink, links.dead[link] ? element("p", {}, "It is dead.") : table(rows));
  }

  showCore(core) {
    const {fabric} = this, {cores} = fabric;
    if (!fabric.held[core].length) return this.show(fabric.coreName(core), false, element("p", {}, `It is ${this.whyEmpty(core)}.`));
    const uses = cores.resources.map(({name, use, limit}) => {
      const used = use?.[core] ?? 0, bar = element("meter", {max: limit, value: used});
      return [name, `${digits(used)} of ${digits(limit)}`, bar];
    });
    const loads = [
      cores.time && ["mean work a step", nanoseconds(cores.time[core])],
      cores.sent && ["packets sent", digits(cores.sent[core])],
      cores.received && ["packets received", digits(cores.received[core])],
    ];
    const shared = fabric.turns > 1 ? [element("p", {className: "muted"}, "Clusters take turns on this core. Each use is that of the fullest turn.")] : [];
    const holdings = fabric.held[core].map(([index, neurons]) => this.holding(core, index, neurons));
    this.show(fabric.coreName(core), core === cores.busiest, table([...uses, ...loads.filter(Boolean)]), ...shared, ...holdings);
  }

  holding(core, index, count) {
    const population = this.fabric.populations[index];
    const shape = population.shape.map(whole).join(" × "), added = population.added ? ", added by nmc" : "";
    const heading = element("p", {}, element("b", {}, population.name), `: ${whole(count)} of ${shape}${added}`);
    return element("div", {className: "holding"}, heading, ...this.members(core, population).map(line => element("p", {className: "muted"}, line)));
  }

  /** A line for each turn: the neurons' own names if they have any, or else their numbers in the population. */
  members(core, population) {
    const {neurons} = this.fabric, size = population.shape.reduce((a, b) => a * b), byTurn = new Map();
    if (!neurons) return ["mapping.npz lists them."];
    for (let number = 0; number < size; number++) {
      if (neurons.core[population.first + number] !== core) continue;
      const turn = neurons.turn?.[population.first + number];
      if (!byTurn.has(turn)) byTurn.set(turn, []);
      byTurn.get(turn).push(number);
    }
    const listed = numbers => (population.names ? numbers.map(number => population.names[number]) : ranges(numbers)).join(", ");
    return [...byTurn].sort(([a], [b]) => a - b).map(([turn, numbers]) => (turn === undefined ? "" : `turn ${turn}: `) + listed(numbers));
  }
}

/** [0, 1, 2, 5] as ["0–2", "5"]. */
function ranges(numbers) {
  const lasts = numbers.filter((number, i) => numbers[i + 1] !== number + 1);
  const firsts = numbers.filter((number, i) => numbers[i - 1] !== number - 1);
  return firsts.map((first, i) => first === lasts[i] ? `${first}` : `${first}–${lasts[i]}`);
}

function table(rows) {
  const row = ([name, value, bar = ""]) => element("tr", {}, element("td", {}, name), element("td", {className: "number"}, value), element("td", {}, bar));
  return element("table", {className: "ruled"}, ...rows.map(row));
}
