// A sortable table. A column is a title and a function of the row's number.

const MOST_ROWS = 200;

function formatted(value) {
  if (typeof value !== "number") return value ?? "";
  return Number.isInteger(value) ? value.toLocaleString("en") : Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);
}

// Returns a function that shows only the rows that pass a test.
function makeTable(section, count, total, columns) {
  const caption = section.append("p").attr("class", "quiet");
  const table = section.append("div").attr("class", "scroll").append("table");
  const isNumber = ([, value]) => count > 0 && typeof value(0) !== "string";
  const heads = table.append("thead").append("tr").selectAll("th").data(columns).join("th").classed("number", isNumber);
  const body = table.append("tbody");
  let order = d3.range(count), passes = () => true;

  heads.append("button").text(([title]) => title).on("click", (event, column) => {
    const head = event.target.parentNode, value = column[1], isRising = head.getAttribute("aria-sort") !== "ascending";
    heads.attr("aria-sort", other => other !== column ? null : isRising ? "ascending" : "descending");
    order = d3.sort(order, (one, other) => (value(one) === null) - (value(other) === null) ||
      (isRising ? d3.ascending : d3.descending)(value(one), value(other)));
    fill();
  });

  function fill() {
    const rows = order.filter(passes), shown = Math.min(rows.length, MOST_ROWS);
    caption.text(`${formatted(shown)} of ${formatted(total)} rows. Click a title to sort.` + (shown < total ? " The CSV files have them all." : ""));
    body.selectAll("tr").data(rows.slice(0, MOST_ROWS)).join("tr").selectAll("td")
      .data(n => columns.map(column => [column, n])).join("td")
      .classed("number", ([column]) => isNumber(column)).text(([column, n]) => formatted(column[1](n)));
  }

  return test => { passes = test; fill(); };
}

function listed(columns) {
  return Object.entries(columns).map(([title, values]) => [title, n => values[n]]);
}

function makeEdgeTable(section, data, edges) {
  const ends = ["source", "target"].map((title, side) => [title, n => data.variables[edges.pairs[n][side]]]);
  const weights = edges.groups.slice(0, 50).map((group, k) => [group, n => edges.weights[n][k]]);
  const status = edges.statuses ? [["status", n => edges.statuses[n]]] : [];
  const show = makeTable(section, edges.pairs.length, edges.total, [...ends, ...status, ...listed(edges.columns), ...weights]);
  return focus => show(n => focus === null || edges.pairs[n].includes(focus));
}
