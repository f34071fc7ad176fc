// The chosen node's kernel routes in the chosen step. routes.py describes the packed data.
const MOST_ROWS = 500;
const MAIN_TABLE = 254;
const ABSENT = {
  off: "it is powered off",
  absent: "it is not in the lab at this step",
  unread: "it could not be read",
  unrecorded: "the step was not recorded",
  large: "it has too many routes for this page",
  full: "the page has reached its limit for routes",
};
const packed = JSON.parse(document.getElementById("route-data").textContent);
const panel = document.getElementById("routes");
const [nodeChoice, routeFilter, onlyChanges] = all("select, input", panel);
const vrfChoice = document.getElementById("vrf");
const vrfs = new Map(Object.entries(packed.vrfs));
const vteps = new Map(Object.entries(packed.vteps));
const isVrf = (table) => typeof table === "string";
let routeStep = null;
let routeRows = [];

function stateOf(step, node) {
  if (step === null) return "unrecorded";
  while (!Object.hasOwn(packed.steps[step].nodes, node)) step = packed.steps[step].before;
  return packed.steps[step].nodes[node];
}

// By table, prefix and metric, which is how the kernel tells routes apart. Routes that share even those are counted.
function routesOf(state) {
  const routes = new Map();
  for (const [table, number] of state) {
    const runs = packed.tables[number];
    for (let at = 0; at < runs.length; at += 3) {
      for (const prefix of packed.prefixes.slice(runs[at], runs[at] + runs[at + 1])) {
        let key = `${JSON.stringify(table)} ${prefix} ${packed.groups[runs[at + 2]][2]}`;
        while (routes.has(key)) key += "'";
        routes.set(key, { table, prefix, group: runs[at + 2] });
      }
    }
  }
  return routes;
}

// A function from a route to the lines that describe its next hops, with the cables as they run in a step.
function hopWriter(node, step) {
  const rewired = packed.steps[step]?.rewired ?? {};
  const peers = new Map(Object.entries(packed.peers[node]).map(([port, far]) => [port, rewired[`${node}:${port}`] ?? far]));
  const vnis = new Map(Object.entries(Object.hasOwn(packed.vnis, node) ? packed.vnis[node] : {}));
  const written = [];
  return (route) => (route ? (written[route.group] ??= hopLines(route.group, peers, vnis)) : []);
}

function hopLines(group, peers, vnis) {
  const [type, , , mtu, ...hops] = packed.groups[group];
  const lines = hops.map((hop) => {
    const [port, gateway, weight, dead, vni = vnis.get(port), vtep = gateway] = packed.hops[hop];
    const far = vni && vteps.get(vtep.replace("::ffff:", ""));
    const end = far ? `VNI ${vni} to ${far}` : peers.has(port) && `to ${peers.get(port)}`;
    const way = [port, end, gateway ? `via ${gateway}` : vrfs.has(port) ? "in that VRF" : "connected"];
    return [...way, hops.length > 1 && `weight ${weight}`, dead && "dead"].filter(Boolean).join(" ");
  });
  return [type, ...lines, mtu && `mtu ${mtu}`].filter(Boolean);
}

const sourceText = (group) => `${packed.groups[group][1]}, metric ${packed.groups[group][2]}`;

// An address or a prefix as numbers, or null for any other text.
function parseNetwork(text) {
  const [address, length, ...rest] = text.split("/");
  const bits = address.includes(":") ? 128 : 32;
  let parts = address.split(".");
  if (bits === 128) {
    const [head, tail] = address.split("::").map((half) => (half ? half.split(":") : []));
    parts = tail ? [...head, ...Array(Math.max(8 - head.length - tail.length, 0)).fill("0"), ...tail] : head;
  }
  const valid = (part) => (bits === 128 ? /^[0-9a-f]{1,4}$/.test(part) : /^\d{1,3}$/.test(part) && part < 256);
  if (parts.length !== (bits === 128 ? 8 : 4) || !parts.every(valid) || rest.length) return null;
  if (length !== undefined && !(/^\d+$/.test(length) && length <= bits)) return null;
  const value = parts.reduce((sum, part) => (bits === 128 ? (sum << 16n) + BigInt(`0x${part}`) : (sum << 8n) + BigInt(part)), 0n);
  return { bits, value, length: Number(length ?? bits) };
}

function overlaps(a, b) {
  return b && a.bits === b.bits && (a.value ^ b.value) >> BigInt(a.bits - Math.min(a.length, b.length)) === 0n;
}

function inOrder(a, b) {
  const [x, y] = [a, b].map((row) => row.network ?? { bits: 0, value: 0n, length: 0 });
  const table = (row) => (row.table === MAIN_TABLE ? -1 : isVrf(row.table) ? 2 ** 32 : row.table);
  const byName = String(a.table).localeCompare(String(b.table), "en", { numeric: true });
  return table(a) - table(b) || byName || x.bits - y.bits || Number(x.value - y.value) || x.length - y.length;
}

// As in a diff: what is gone has a minus, and what is new a plus.
function signed(old, now) {
  const gone = old.filter((line) => !now.includes(line)).map((line) => `- ${line}`);
  return [...gone, ...now.map((line) => `${old.includes(line) ? " " : "+"} ${line}`)];
}

function comparedRoutes(node, now, before) {
  const [lines, oldLines] = [routeStep, packed.steps[routeStep].before].map((step) => hopWriter(node, step));
  const rows = [...new Map([...(before ?? []), ...now])].map(([key, route]) => {
    const [current, old] = [now.get(key), before?.get(key)];
    const change = !before || current?.group === old?.group ? "" : !old ? "added" : !current ? "removed" : "changed";
    const source = sourceText(route.group);
    const sources = old && sourceText(old.group) !== source ? `- ${sourceText(old.group)}\n+ ${source}` : source;
    const hops = change ? signed(oldLines(old), lines(current)) : lines(current).map((line) => `  ${line}`);
    const name = route.table === MAIN_TABLE ? route.prefix : `${route.prefix} ${isVrf(route.table) ? "vrf" : "table"} ${route.table}`;
    return { table: route.table, network: parseNetwork(route.prefix), change, cells: [name, sources, hops.join("\n"), change] };
  });
  return rows.sort(inOrder);
}

function absence(state) {
  return ABSENT[state] + (state === "large" || state === "full" ? ". The command fabriclab routes prints them from the stored run" : "");
}

function showRoutes() {
  const node = nodeChoice.value;
  for (const [name, element] of nodes) element.ariaPressed = name === node;
  panel.querySelector(".shown").hidden = !node;
  if (!node) return;
  const state = stateOf(routeStep, node);
  const previous = routeStep === null ? null : packed.steps[routeStep].before;
  const old = previous === null ? null : stateOf(previous, node);
  // A node that was powered off had no routes. In every other case without tables, they are not known.
  const before = Array.isArray(old) ? routesOf(old) : ["off", "absent"].includes(old) ? new Map() : null;
  const now = Array.isArray(state) ? routesOf(state) : null;
  routeRows = now ? comparedRoutes(node, now, before) : [];
  onlyChanges.disabled = !now || !before;
  const counts = ["added", "changed", "removed"].map((kind) => [routeRows.filter((row) => row.change === kind).length, kind]);
  const changes = counts.filter(([count]) => count).map((each) => each.join(" ")).join(", ") || "no change";
  const since = before ? ` Since the step before: ${changes}.` : old ? ` Changes are not known, because in the step before ${ABSENT[old]}.` : "";
  panel.querySelector(".tally").textContent = now
    ? `${node} has ${now.size} ${now.size === 1 ? "route" : "routes"}.${since}`
    : `No routes are shown for ${node}, because ${absence(state)}.`;
  panel.querySelector("table").classList.toggle("compared", routeRows.some((row) => row.change));
  filterRoutes();
}

function filterRoutes() {
  const tests = routeFilter.value.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    const network = parseNetwork(word);
    const isGateway = (row) => row.cells[2].split(/\s/).includes(word);
    return (row) => (network ? overlaps(network, row.network) || isGateway(row) : row.cells.join(" ").toLowerCase().includes(word));
  });
  const wanted = (row) => row.change || !onlyChanges.checked || onlyChanges.disabled;
  const inVrf = (row) => !vrfChoice.value || (isVrf(row.table) ? row.table : "default") === vrfChoice.value;
  const rows = routeRows.filter((row) => wanted(row) && inVrf(row) && tests.every((test) => test(row)));
  const body = panel.querySelector("tbody");
  body.replaceChildren();
  for (const row of rows.slice(0, MOST_ROWS)) {
    const line = body.insertRow();
    line.className = row.change;
    for (const text of row.cells) line.insertCell().textContent = text;
  }
  panel.querySelector("table").hidden = !rows.length;
  panel.querySelector(".rest").textContent =
    rows.length > MOST_ROWS ? `${rows.length - MOST_ROWS} more match. Narrow the filter to see them.` : routeRows.length && !rows.length ? "No route matches." : "";
}

function chooseNode(name) {
  nodeChoice.value = nodeChoice.value === name ? "" : name;
  showRoutes();
  if (nodeChoice.value) panel.querySelector(".tally").scrollIntoView({ block: "nearest" });
}

function showVrf() {
  const members = new Set(vrfs.get(vrfChoice.value) ?? nodes.keys());
  for (const [name, element] of nodes) element.classList.toggle("outside", !members.has(name));
  filterRoutes();
}

function startVrfs() {
  vrfChoice.parentNode.hidden = !vrfs.size;
  for (const name of ["default", ...vrfs.keys()]) vrfChoice.add(new Option(name, name));
  const own = new Map();
  for (const [vrf, members] of vrfs) for (const name of members) own.set(name, [...(own.get(name) ?? []), vrf]);
  for (const [name, names] of own) nodes.get(name).querySelector("title").append(`, in VRF ${names.join(", ")}`);
  vrfChoice.onchange = showVrf;
}

function startRoutes() {
  panel.hidden = false;
  startVrfs();
  for (const [name, element] of nodes) {
    nodeChoice.add(new Option(name, name));
    element.tabIndex = 0;
    element.role = "button";
    element.onclick = () => chooseNode(name);
    element.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      chooseNode(name);
    };
  }
  nodeChoice.onchange = showRoutes;
  routeFilter.oninput = onlyChanges.onchange = filterRoutes;
}
