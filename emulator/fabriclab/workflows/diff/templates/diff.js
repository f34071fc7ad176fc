const rows = all("[data-change]");
const changeOf = (row) => JSON.parse(row.dataset.change);

// On this page "changed" marks where a change starts, so what a step drained or reconfigured gets another mark.
function faultMark(marks, name) {
  const mark = marks && Object.hasOwn(marks, name) ? marks[name] : "";
  return mark === "changed" ? "drained" : mark;
}

function paintSide(picture, origin, change, path, fault) {
  for (const old of all(".sign", picture)) old.remove();
  for (const node of all("[data-node]", picture)) {
    const name = node.dataset.node;
    node.dataset.mark = faultMark(fault?.nodes, name) || (origin.includes(name) ? "changed" : "");
    node.classList.toggle("origin", origin.includes(name));
    node.classList.toggle("trail", change.nodes.includes(name));
  }
  for (const wire of all("[data-wire]", picture)) {
    const name = wire.dataset.wire;
    wire.dataset.mark = faultMark(fault?.wires, name);
    wire.classList.toggle("trail", path.includes(name));
    if (fault?.cut.includes(name) && fault.cut.length <= MOST_SIGNS) sign(picture, "cut", "✕", along(wire, 0.5));
  }
}

function stepText(change, sides) {
  const others = change.others ? ` The change also shows in ${change.others} more.` : "";
  const known = change.step === "baseline" || sides.some(Boolean);
  return `Step: ${change.step}.${known ? "" : " Its faults are not recorded, so they are not drawn."}${others}`;
}

function showChange(row) {
  const origin = JSON.parse(row.closest(".cause").dataset.origin);
  const change = changeOf(row);
  const sides = faults.get(change.step);
  for (const each of rows) each.classList.toggle("chosen", each === row);
  const pictures = all(".picture svg");
  if (!pictures.length) return;
  pictures.forEach((picture, side) => paintSide(picture, origin, change, change.wires[side], sides[side]));
  document.getElementById("step").textContent = stepText(change, sides);
  for (const key of all("[data-explains]")) key.hidden = !document.querySelector(`.picture ${key.dataset.explains}`);
  all(".picture").forEach(bringMarksForward);
}

for (const row of rows) row.onfocus = row.onclick = () => showChange(row);
const regressions = rows.filter((row) => changeOf(row).rating === "regression");
const gravest = regressions.length ? regressions : rows;
const hasLinks = ({ wires, step }) => wires.flat().length || faults.get(step).some((side) => Object.keys(side?.wires ?? {}).length);
if (rows.length) showChange(gravest.find((row) => hasLinks(changeOf(row))) ?? gravest[0]);
