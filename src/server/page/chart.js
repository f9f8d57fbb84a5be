// Throughput over time.

const CHART = { width: 460, height: 250, left: 44, right: 14, top: 14, bottom: 26 };

// The nodes that nothing feeds, and those that feed nothing.
function ends(scene) {
  const [fed, feeding] = ["to", "from"].map((end) => new Set(scene.hops.map((hop) => hop[end])));
  const all = scene.nodes.map((_, node) => node);
  return { sources: all.filter((it) => !fed.has(it)), sinks: all.filter((it) => !feeding.has(it)) };
}

// Pairs of seconds and rows a second. Rows come in batches, so each rate is of a few points.
function rates(timeline, nodes) {
  const totals = [
    [0, 0],
    ...timeline.map((it) => [it.seconds, sum(nodes.map((node) => it.rows[node] ?? 0))]),
  ];
  const points = totals.slice(1).map(([seconds, rows], at) => {
    const [then, before] = totals[Math.max(0, at - 4)];
    return [seconds, Math.max(0, rows - before) / Math.max(seconds - then, 1e-6)];
  });
  return [[0, points[0][1]], ...points];
}

// The least of 1, 2, 4, 6, 8 or 10 times a power of ten that is not below `value`.
function rounded(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((it) => it * power >= value) ?? 10);
}

function chart(scene) {
  const { sources, sinks } = ends(scene);
  const chosen = scene.nodes.findIndex((node) => node.name === ui.step);
  const wanted =
    chosen >= 0
      ? [[cut(ui.step, 28), [chosen], "first"]]
      : [
          ["In", sources, "first"],
          ["Out", sinks, "second"],
        ];
  const series = scene.timeline?.length
    ? wanted.map(([name, nodes, kind]) => ({ name, kind, points: rates(scene.timeline, nodes) }))
    : [];
  const last = series[0]?.points.at(-1)[0] || 1;
  const pointed =
    ui.pointed == null
      ? null
      : series[0]?.points.findIndex(([seconds]) => seconds >= ui.pointed * last);
  const legend = ({ name, kind, points }) =>
    h(
      "span",
      { class: kind },
      h("i"),
      name,
      points[pointed] && h("b", {}, compact(points[pointed][1])),
    );
  return h(
    "section",
    { class: "card chart" },
    h(
      "header",
      {},
      h("h2", {}, "Throughput", h("small", {}, "rows a second")),
      h("span", { class: "legend" }, series.map(legend)),
    ),
    series.length ? plot(series, last, pointed) : nothing("No rows have moved."),
  );
}

function plot(series, last, pointed) {
  const { width, height, left, right, top, bottom } = CHART;
  const highest = rounded(
    most(
      series.flatMap((it) => it.points.map(([, rate]) => rate)),
      1,
    ),
  );
  const x = (seconds) => (left + (seconds / last) * (width - left - right)).toFixed(1);
  const y = (rate) => (height - bottom - (rate / highest) * (height - top - bottom)).toFixed(1);
  const line = (points) => points.map(([seconds, rate]) => `${x(seconds)} ${y(rate)}`).join("L");
  const onpointermove = ({ clientX, currentTarget }) => {
    const bounds = currentTarget.getBoundingClientRect();
    ui.set({
      pointed: clamp(
        (((clientX - bounds.left) / bounds.width) * width - left) / (width - left - right),
        0,
        1,
      ),
    });
  };
  return s(
    "svg",
    {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": "Rows a second over time",
      onpointermove,
      onpointerleave: () => ui.set({ pointed: null }),
    },
    [0, 0.25, 0.5, 0.75, 1].map((share) => [
      s("path", { class: "grid", d: `M${left} ${y(highest * share)}H${width - right}` }),
      s(
        "text",
        { x: left - 8, y: y(highest * share), dy: 3.5, "text-anchor": "end" },
        compact(highest * share),
      ),
    ]),
    ["start", "middle", "end"].map((anchor, at) =>
      s(
        "text",
        { x: x((last * at) / 2), y: height - 8, "text-anchor": anchor },
        at ? duration((last * at) / 2) : "0",
      ),
    ),
    series.map(({ kind, points }) =>
      s(
        "g",
        { class: kind },
        s("path", { class: "area", d: `M${x(0)} ${y(0)}L${line(points)}V${y(0)}z` }),
        s("path", { class: "line", d: `M${line(points)}` }),
        points[pointed] &&
          s("circle", { cx: x(points[pointed][0]), cy: y(points[pointed][1]), r: 3.5 }),
      ),
    ),
  );
}
