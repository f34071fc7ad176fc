const nodes = new Map(all("[data-node]").map((element) => [element.dataset.node, element]));
const wires = new Map(all("[data-wire]").map((element) => [element.dataset.wire, element]));
const wireTitles = new Map([...wires].map(([name, wire]) => [name, wire.textContent]));

function paint(elements, marks) {
  const markOf = new Map(Object.entries(marks));
  for (const [name, element] of elements) element.dataset.mark = markOf.get(name) ?? "";
}

function paintLoad(utilisation) {
  const shares = new Map(Object.entries(utilisation));
  for (const [name, wire] of wires) {
    const share = shares.get(name);
    wire.dataset.load = share > 1 ? "over" : share > 0 ? "used" : "";
    wire.style.setProperty("--load", Math.min(share ?? 0, 1));
    wire.firstChild.textContent = wireTitles.get(name) + (share ? `, loaded to ${Math.round(share * 100)}%` : "");
  }
}

function showFinding(article, index) {
  const marks = JSON.parse(article.dataset.marks);
  const trail = marks.findings[index] ?? { nodes: [], wires: [] };
  for (const [name, node] of nodes) node.classList.toggle("trail", trail.nodes.includes(name));
  for (const [name, wire] of wires) wire.classList.toggle("trail", trail.wires.includes(name));
  all("[data-finding]", article).forEach((element, number) => element.classList.toggle("chosen", number === index));
  drawSigns(document.querySelector(".picture svg"), marks, trail);
  bringMarksForward(document.querySelector(".picture"));
  for (const key of all("[data-explains]")) key.hidden = !document.querySelector(`.picture ${key.dataset.explains}`);
}

function showStep(index) {
  const article = document.getElementById(`step-${index}`);
  const marks = JSON.parse(article.dataset.marks);
  for (const each of all("article")) each.hidden = each !== article;
  for (const button of all("nav button")) button.ariaCurrent = Number(button.dataset.step) === index;
  paint(nodes, marks.nodes);
  paint(wires, marks.wires);
  paintLoad(marks.utilisation);
  routeStep = marks.routes;
  showRoutes();
  const withPath = marks.findings.findIndex((trail) => trail.path.length);
  showFinding(article, withPath < 0 ? marks.findings.findIndex((trail) => trail.grave) : withPath);
}

function start(gravest) {
  document.querySelector(".stage").classList.add("one-step");
  for (const button of all("[data-step]")) button.onclick = () => showStep(Number(button.dataset.step));
  for (const finding of all("[data-finding]")) {
    finding.onfocus = finding.onclick = () => showFinding(finding.closest("article"), Number(finding.dataset.finding));
  }
  startRoutes();
  showStep(gravest);
}
