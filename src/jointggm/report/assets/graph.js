// Draws one view: a list of {a, b, value}, the strongest first.

const WIDTH = 860, HEIGHT = 640, MOST_DRAWN = 1500, MOST_LABELS = 150;

function makeGraph(svg, data, onPick) {
  const [lines, dots, labels] = ["lines", "dots", "labels"].map(name => svg.append("g").attr("class", name));
  const placed = data.places.filter(place => place[0] !== null);
  const x = d3.scaleLinear(d3.extent(placed, place => place[0]), [60, WIDTH - 90]);
  const y = d3.scaleLinear(d3.extent(placed, place => place[1]), [HEIGHT - 24, 24]);
  const radius = Math.max(2, Math.min(6, 70 / Math.sqrt(placed.length + 1)));
  const ruler = document.createElement("canvas").getContext("2d");
  ruler.font = "11px system-ui, sans-serif";
  let zoom = d3.zoomIdentity, nodes = [], picked = null;

  const at = n => zoom.apply([x(data.places[n][0]), y(data.places[n][1])]);
  svg.call(d3.zoom().scaleExtent([1, 40]).translateExtent([[0, 0], [WIDTH, HEIGHT]])
    .filter(event => event.type !== "wheel" || event.ctrlKey)
    .on("zoom", event => { zoom = event.transform; move(); }));
  svg.on("click", event => onPick(event.target.tagName === "circle" ? d3.select(event.target).datum() : null));

  // The most connected variables are labelled first, each on the first side that is free.
  function freeLabels() {
    const boxes = [];
    for (const n of nodes) {
      const [left, top] = at(n), width = ruler.measureText(data.variables[n]).width;
      const box = [left + radius + 2, left - radius - 2 - width].map(start => ({n, x: start, y: top, width})).find(box =>
        box.x > 0 && box.x + width < WIDTH && top > 6 && top < HEIGHT - 6 &&
        boxes.every(other => Math.abs(other.y - top) > 14 || other.x > box.x + width + 4 || box.x > other.x + other.width + 4));
      if (box && boxes.push(box) >= MOST_LABELS) break;
    }
    return boxes;
  }

  function move() {
    lines.selectAll("path").attr("d", edge => `M${at(edge.a)}L${at(edge.b)}`);
    dots.selectAll("circle").attr("cx", n => at(n)[0]).attr("cy", n => at(n)[1]);
    labels.selectAll("text").data(freeLabels()).join("text").text(box => data.variables[box.n])
      .attr("x", box => box.x).attr("y", box => box.y + 4).attr("font-weight", box => box.n === picked ? 700 : null);
  }

  return function draw(edges, largest, focus) {
    picked = focus;
    const isNear = edge => focus === null || edge.a === focus || edge.b === focus;
    const drawn = edges.filter((edge, n) => n < MOST_DRAWN || (focus !== null && isNear(edge)));
    const sizes = new Map(focus !== null && data.places[focus][0] !== null ? [[focus, Infinity]] : []);
    for (const edge of drawn.filter(isNear)) {
      for (const n of [edge.a, edge.b]) sizes.set(n, (sizes.get(n) || 0) + Math.abs(edge.value));
    }
    nodes = [...sizes.keys()].sort((one, other) => sizes.get(other) - sizes.get(one));
    lines.selectAll("path").data(drawn.reverse()).join("path")
      .attr("stroke", edge => edge.value > 0 ? data.colours.positive : data.colours.negative)
      .attr("stroke-dasharray", edge => edge.value > 0 ? null : "5 3")
      .attr("stroke-width", edge => 0.6 + 0.7 * radius * Math.abs(edge.value) / largest)
      .attr("opacity", edge => !isNear(edge) ? 0.06 : focus !== null ? 1 : 0.3 + 0.7 * Math.sqrt(Math.abs(edge.value) / largest));
    const visible = placed.length <= 600 ? d3.range(data.places.length).filter(n => data.places[n][0] !== null)
      : [...new Set([...nodes, ...drawn.flatMap(edge => [edge.a, edge.b])])];
    dots.selectAll("circle").data(visible).join(enter => enter.append("circle").call(dot => dot.append("title")))
      .attr("r", n => n === focus ? 1.6 * radius : radius).attr("fill", n => data.colours.nodes[data.classes[n]])
      .attr("opacity", n => sizes.has(n) ? 1 : 0.2).select("title").text(n => data.variables[n]);
    move();
  };
}
