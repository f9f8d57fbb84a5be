// The picture of a run's steps or entries.

let drawn = { key: null };

// The copies of a step, or an entry, as one status.
function statusOf(scene, name) {
  const statuses = scene.byName.get(name)?.map((it) => it.status) ?? [];
  const order = ["failed", "running", "stopped", "halted", "finished"];
  return scene.blamed.has(name) ? "failed" : (order.find((it) => statuses.includes(it)) ?? "idle");
}

function graph(scene) {
  const { nodes, hops } = scene;
  if (!nodes.length) return null;
  const key = JSON.stringify([nodes.map((it) => it.position), hops.map((it) => [it.from, it.to])]);
  if (drawn.key !== key) drawn = { key, ...layout(nodes, hops) };

  const width = Math.min(document.documentElement.clientWidth, 1720) - 50;
  const { box } = drawn;
  const fitting = Math.min(1.15, width / box.width, Math.max(420, innerHeight * 0.62) / box.height);
  const height = Math.round(Math.max(190, box.height * fitting));
  const view = ui.view ?? { x: box.x + box.width / 2, y: box.y + box.height / 2, zoom: fitting };
  const zoom = (factor) =>
    ui.set({ view: { ...view, zoom: clamp(view.zoom * factor, fitting / 2, 3) } });
  const [across, down] = [width / view.zoom, height / view.zoom];

  const marker = (kind) =>
    s(
      "marker",
      {
        id: `arrow-${kind}`,
        class: kind,
        viewBox: "0 0 8 8",
        refX: 6,
        refY: 4,
        orient: "auto",
        markerWidth: 8,
        markerHeight: 8,
        markerUnits: "userSpaceOnUse",
      },
      s("path", { d: "M0 0l8 4-8 4z" }),
    );
  const picture = s(
    "svg",
    {
      class: "picture",
      height,
      viewBox: [view.x - across / 2, view.y - down / 2, across, down].join(" "),
      onwheel: (event) => {
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        zoom(event.deltaY < 0 ? 1.1 : 1 / 1.1);
      },
      onpointermove: ({ buttons, movementX, movementY, target }) => {
        if (buttons !== 1 || target.closest(".node")) return;
        const { x, y } = ui.view ?? view;
        ui.set({ view: { ...view, x: x - movementX / view.zoom, y: y - movementY / view.zoom } });
      },
    },
    s("defs", {}, ["plain", "moving", "full", "bad"].map(marker)),
    hops.map((hop, at) => hopLine(scene, hop, drawn.routes[at])),
    nodes.map((node, at) => nodeTile(scene, node, drawn.places[at])),
  );

  const tool = (name, label, onclick) =>
    h("button", { class: "plain", title: label, "aria-label": label, onclick }, icon(name));
  const legend =
    scene.kind === "job"
      ? [
          ["plain", "On success, or always"],
          ["bad", "On failure"],
        ]
      : [
          ...(scene.isOver
            ? [["plain", "Rows"]]
            : [
                ["moving", "Rows a second"],
                ["full", "Queue full"],
              ]),
          ["bad", "Rejected rows"],
        ];
  return h(
    "section",
    { class: "card graph" },
    h(
      "header",
      {},
      h("h2", {}, scene.kind === "job" ? "Entries" : "Steps", h("small", {}, exact(nodes.length))),
      h(
        "span",
        { class: "legend" },
        legend.map(([kind, text]) => h("span", { class: kind }, h("i"), text)),
      ),
      tool("minus", "Zoom out", () => zoom(1 / 1.25)),
      tool("plus", "Zoom in", () => zoom(1.25)),
      tool("fit", "Show all", () => ui.set({ view: null })),
    ),
    picture,
  );
}

function hopLine(scene, hop, { path, at, length }) {
  const isMoving = scene.status === "running" && hop.rows_per_second > 0;
  const isFull = !scene.isOver && hop.mean_fill >= 0.75;
  const kind = isBad(hop) ? "bad" : isFull ? "full" : isMoving ? "moving" : "plain";
  const [from, to] = [hop.from, hop.to].map((node) => scene.nodes[node].name);
  const port = hop.port && !isBad(hop) ? cut(hop.port, 12) : null;
  const figure =
    scene.kind === "job" || !hop.rows
      ? null
      : isMoving
        ? `${compact(hop.rows_per_second)}/s`
        : compact(hop.rows);
  const text = figure ?? port;
  const half = (text?.length ?? 0) * 3.1 + 6;
  const about = `${from} → ${to}${hop.port ? ` (${hop.port})` : ""}`;
  const figures =
    `\n${plural(hop.rows, "row")}, ${compact(hop.rows_per_second)} a second` +
    `\nQueue ${percent(hop.mean_fill)} full, with ${plural(hop.queued, "row")}`;
  // A short hop has its label beside it.
  const label = length && length < 48 ? [at[0] + half + 7, at[1]] : at;
  return s(
    "g",
    { class: `hop ${kind}` },
    s("title", {}, scene.kind === "job" ? about : about + figures),
    s("path", { class: "line", d: path, "marker-end": `url(#arrow-${kind})` }),
    s("path", { class: isMoving ? "flow" : "still", d: path }),
    text &&
      s(
        "g",
        { transform: `translate(${label})` },
        s("rect", { class: "label", x: -half, y: -9, width: half * 2, height: 18, rx: 5 }),
        s("rect", {
          class: "fill",
          x: 3 - half,
          y: 6,
          height: 2.5,
          rx: 1,
          width: scene.isOver ? 0 : (half * 2 - 6) * hop.mean_fill,
        }),
        s("text", { y: 3.5 }, text),
        figure && port && s("text", { class: "port", y: -13 }, port),
      ),
  );
}

function nodeTile(scene, node, place) {
  const { glyph, colour } = family(node.kind);
  const [status, copies] = [statusOf(scene, node.name), scene.byName.get(node.name) ?? []];
  const isBottleneck = node.name === scene.bottleneck;
  const [half, mark] = [TILE / 2, { finished: "check", failed: "cancel" }[status]];
  const figure =
    scene.kind === "job"
      ? copies[0]?.runs > 1
        ? plural(copies[0].runs, "run")
        : mark && copies[0]
          ? duration(copies[0].seconds)
          : ""
      : node.rows
        ? `${compact(node.rows)} ${node.rows === 1 ? "row" : "rows"}`
        : "";
  const kinds = [
    "node",
    colour,
    status,
    isBottleneck && "bottleneck",
    node.name === ui.step && "chosen",
  ];
  return s(
    "g",
    {
      class: kinds.filter(Boolean).join(" "),
      transform: `translate(${place})`,
      role: "button",
      ...pressable(() => choose(scene, node.name)),
    },
    s("title", {}, `${node.name}\n${node.kind ?? "step"}, ${status}`),
    s("rect", {
      class: "halo",
      x: -half - 4,
      y: -half - 4,
      width: TILE + 8,
      height: TILE + 8,
      rx: 15,
    }),
    s("rect", { class: "tile", x: -half, y: -half, width: TILE, height: TILE, rx: 11 }),
    s("path", { class: "glyph", d: ICONS[glyph], transform: "translate(-12 -12)" }),
    s("text", { class: "name", y: half + 17 }, cut(node.name, 20)),
    s("text", { class: "figure", y: half + 31 }, figure, copies.length > 1 && ` ×${copies.length}`),
    s(
      "g",
      { class: "mark", transform: `translate(${half - 2} ${2 - half})` },
      s("circle", { r: mark ? 7.5 : 5 }),
      mark && s("path", { d: ICONS[mark], transform: "scale(.45) translate(-12 -12)" }),
    ),
    isBottleneck &&
      s(
        "g",
        { class: "flag", transform: `translate(0 ${-half - 18})` },
        s("rect", { x: -36, y: -9, width: 72, height: 17, rx: 8.5 }),
        s("text", { y: 3.5 }, "Bottleneck"),
      ),
  );
}

// An entry opens what it runs. A step shows its rows.
function choose(scene, name) {
  if (Object.hasOwn(scene.children ?? {}, name))
    return ui.set({ path: [...ui.path, name], step: null, tab: null, view: null });
  const step = ui.step === name ? null : name;
  ui.set({ step, tab: step && scene.kind !== "job" ? "Rows" : null });
}
