const rows = all("[data-change]");

function showChange(row) {
  const origin = JSON.parse(row.closest(".cause").dataset.origin);
  const change = JSON.parse(row.dataset.change);
  for (const each of rows) each.classList.toggle("chosen", each === row);
  all(".side").forEach((side, index) => {
    for (const node of all("[data-node]", side)) {
      node.dataset.mark = origin.includes(node.dataset.node) ? "changed" : "";
      node.classList.toggle("trail", change.nodes.includes(node.dataset.node));
    }
    for (const wire of all("[data-wire]", side)) {
      wire.classList.toggle("trail", change.wires[index].includes(wire.dataset.wire));
    }
  });
  all(".picture").forEach(bringMarksForward);
}

for (const row of rows) row.onfocus = row.onclick = () => showChange(row);
if (rows.length) showChange(rows.find((row) => JSON.parse(row.dataset.change).wires.flat().length) ?? rows[0]);
