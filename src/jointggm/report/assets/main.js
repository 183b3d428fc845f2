// The views, and the controls that tie the page together.

const data = JSON.parse(document.getElementById("data").textContent);
const {fit, tests} = data;
const $ = selector => d3.select(selector);

function view(title, source, value, signs) {
  const edges = () => d3.sort(source.pairs.map(([a, b], n) => ({a, b, value: value(source.weights[n], n)})).filter(edge => edge.value),
    edge => -Math.abs(edge.value));
  return {title, source, edges, signs};
}

function differenceView(title, source, baseline, counts) {
  const [reference, other] = [source.groups[baseline], source.groups[1 - baseline]];
  return source.groups.length === 2
    ? view(title, source, (row, n) => counts(n) && row[1 - baseline] - row[baseline], [`higher in ${other}`, `higher in ${reference}`])
    : view(title, source, (row, n) => counts(n) && d3.max(row) - d3.min(row), ["range over the groups"]);
}

const views = [];
if (fit) {
  const signs = ["positive", "negative"].map(sign => `${sign} ${fit.measure}`);
  views.push(...fit.groups.map((group, k) => view(group, fit, row => row[k], signs)));
  if (fit.groups.length > 1) {
    views.unshift(view("Shared by all groups", fit, (row, n) => fit.statuses[n] === "shared" && d3.mean(row), signs));
    if (fit.probable) views.push(differenceView("Differences with a probability of 0.9 or more", fit, 0, n => fit.probable[n]));
  }
}
if (tests) views.push(differenceView("Differences that the test confirms", tests, tests.baseline, n => tests.confirmed[n]));

let edges = [], focus = null;
const draw = makeGraph($("#graph"), data, n => {
  $("#search").property("value", n === null ? "" : data.variables[n]);
  pick(n);
});
const largestWeight = fit ? d3.max(fit.weights, row => d3.max(row, Math.abs)) : 0;
const tables = [["#edges", fit], ["#tests", tests]].flatMap(([section, source]) =>
  source ? [makeEdgeTable($(section), data, source)] : ($(section).remove(), []));
const showVariables = makeTable($("#variables"), data.variables.length, data.variables.length,
  [["variable", n => data.variables[n]], ...listed(data.nodes)]);

function current() {
  return views[$("#view").property("value")];
}

function refresh() {
  const largest = current().source === fit && !current().title.startsWith("Differences with") ? largestWeight : Math.abs(edges[0]?.value ?? 1);
  const least = (largest || 0) * $("#strength").property("value") / 100;
  const strong = edges.filter(edge => Math.abs(edge.value) >= least);
  const isCut = strong.length > MOST_DRAWN || (current().source === fit && fit.pairs.length < fit.total);
  $("#least").text(least.toFixed(2));
  $("#shown").text((isCut ? `Showing only the strongest ${formatted(Math.min(strong.length, MOST_DRAWN))} edges.`
    : `Showing ${formatted(strong.length)} of ${formatted(edges.length)} edges.`) + " Click a variable for its neighbours. Zoom with a double click, or Ctrl and the wheel.");
  draw(strong, largest, focus);
  const panel = $("#neighbours").text("");
  if (focus === null) return;
  const near = strong.filter(edge => edge.a === focus || edge.b === focus);
  panel.append("h3").text(data.variables[focus]);
  panel.append("div").text(`${near.length} neighbour${near.length === 1 ? "" : "s"} in this view`);
  panel.append("ul").selectAll("li").data(near).join("li")
    .text(edge => `${data.variables[edge.a + edge.b - focus]}: ${d3.format("+.2f")(edge.value)}`);
}

function pick(n) {
  focus = n;
  tables.forEach(show => show(focus));
  showVariables(row => focus === null || row === focus);
  refresh();
}

function switchView() {
  edges = current().edges();
  const entry = text => $("#legend").append("div").call(row => row.append("svg").attr("width", 26).attr("height", 12))
    .call(row => row.append("span").text(text)).select("svg");
  $("#legend").text("");
  current().signs.forEach((text, n) => entry(text).append("path").attr("d", "M0,6H26").attr("stroke-width", 3)
    .attr("stroke", n ? data.colours.negative : data.colours.positive).attr("stroke-dasharray", n ? "5 3" : null));
  data.classNames.forEach((text, n) => entry(text).append("circle").attr("cx", 13).attr("cy", 6).attr("r", 5).attr("fill", data.colours.nodes[n]));
  refresh();
}

$("#view").on("change", switchView).selectAll("option").data(views).join("option").attr("value", (_, n) => n).text(view => view.title);
$("#view").property("value", Math.max(views.slice(0, 3).findIndex(view => view.edges().length), 0));
$("#strength").on("input", refresh);
$("#search").on("input", event => {
  const text = event.target.value.trim().toLowerCase();
  const matches = text ? d3.range(data.variables.length).filter(n => data.variables[n].toLowerCase().includes(text)) : [];
  $("#names").selectAll("option").data(matches.slice(0, 30)).join("option").attr("value", n => data.variables[n]);
  pick(matches.find(n => data.variables[n].toLowerCase() === text) ?? (matches.length === 1 ? matches[0] : null));
});
if (fit) drawTuning($("#tuning"), fit.path, data.colours.negative); else $("#fitting").remove();
switchView();
pick(null);
