// What colour alone cannot say: which way traffic goes, where it ends, and how full a link is.
const MOST_SIGNS = 12;

function sign(picture, kind, text, { x, y }, degrees = 0) {
  const element = document.createElementNS(picture.namespaceURI, "text");
  element.setAttribute("class", `sign ${kind}`);
  element.setAttribute("transform", `translate(${x} ${y}) rotate(${degrees})`);
  element.textContent = text;
  picture.append(element);
}

const along = (wire, part) => wire.getPointAtLength(wire.getTotalLength() * part);

function centre(node) {
  const box = node.querySelector("rect").getBBox();
  return { x: box.x + box.width / 2, y: box.y + box.height / 2, top: box.y };
}

function arrow(picture, wire, sender) {
  const distance = (part) => Math.hypot(along(wire, part).x - centre(sender).x, along(wire, part).y - centre(sender).y);
  const [tail, head] = (distance(0) < distance(1) ? [0.34, 0.36] : [0.66, 0.64]).map((part) => along(wire, part));
  sign(picture, "arrow", "▶", head, (Math.atan2(head.y - tail.y, head.x - tail.x) * 180) / Math.PI);
}

function drawSigns(picture, marks, trail) {
  for (const old of all(".sign", picture)) old.remove();
  const loaded = Object.entries(marks.utilisation).sort((first, second) => second[1] - first[1]);
  for (const [name, share] of loaded.filter(([, each], rank) => each > (rank ? 1 : 0)).slice(0, MOST_SIGNS)) {
    sign(picture, "share", `${Math.round(share * 100)}%`, along(wires.get(name), 0.8));
  }
  if (marks.cut.length <= MOST_SIGNS) for (const name of marks.cut) sign(picture, "cut", "✕", along(wires.get(name), 0.5));
  trail.wires.forEach((name, hop) => wires.has(name) && arrow(picture, wires.get(name), nodes.get(trail.path[hop])));
  if (trail.end) {
    const { x, top } = centre(nodes.get(trail.path.at(-1)));
    sign(picture, "end", trail.end, { x: Math.max(x, 50), y: top - 14 });
  }
}
