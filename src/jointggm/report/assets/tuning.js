// The criterion against the number of edges, with a line for each branch of the search.

function drawTuning(svg, path, colour) {
  const points = path.filter(point => point.criterion !== null);
  if (points.length < 2) return svg.remove();
  const x = d3.scaleSqrt([0, d3.max(points, point => point.n_edges) || 1], [80, 620]).nice();
  const y = d3.scaleLinear(d3.extent(points, point => point.criterion), [235, 25]).nice();
  svg.append("g").attr("transform", "translate(0,240)").call(d3.axisBottom(x).ticks(5));
  svg.append("g").attr("transform", "translate(75,0)").call(d3.axisLeft(y).ticks(5));
  svg.append("text").attr("x", 350).attr("y", 275).attr("text-anchor", "middle").text("linked pairs");
  svg.append("text").attr("transform", "translate(14,130) rotate(-90)").attr("text-anchor", "middle").text("criterion");
  svg.append("g").selectAll("path").data(d3.group(points, point => point.branch).values()).join("path")
    .attr("d", d3.line(point => x(point.n_edges), point => y(point.criterion))).attr("fill", "none").attr("stroke", "#aaa");
  svg.append("g").selectAll("circle").data(d3.sort(points, point => point.chosen)).join("circle")
    .attr("cx", point => x(point.n_edges)).attr("cy", point => y(point.criterion))
    .attr("r", point => point.chosen ? 6 : 2.5).attr("fill", point => point.chosen ? colour : "#555")
    .append("title").text(point => `λ1 = ${point.lambda1}` + ("lambda2" in point ? `, λ2 = ${point.lambda2}` : ""));
  const chosen = points.find(point => point.chosen);
  if (chosen) svg.append("text").attr("x", x(chosen.n_edges)).attr("y", y(chosen.criterion) - 12).attr("text-anchor", "middle").text("chosen");
}
