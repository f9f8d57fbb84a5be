// Where nodes are, and how hops run between them.

const TILE = 44;
const [COLUMN, ROW] = [164, 124];
const MOST_COLUMNS = 9;

const isBad = (hop) => hop.port === "errors" || hop.port === "failure";

function layout(nodes, hops) {
  const isDrawn = nodes.every((node) => node.position);
  const distinct = new Set(nodes.map((node) => String(node.position))).size;
  const places = isDrawn && distinct > nodes.length / 2 ? spread(nodes) : layered(nodes, hops);
  const [xs, ys] = [0, 1].map((axis) => places.map((place) => place[axis]));
  const [x, y] = [fewest(xs) - 78, fewest(ys) - 56];
  const box = { x, y, width: most(xs, -Infinity) + 78 - x, height: most(ys, -Infinity) + 78 - y };
  return { places, box, routes: hops.map((hop) => route(hop, hops, places)) };
}

// The file's own coordinates, stretched until the labels of most hops have room.
function spread(nodes) {
  const places = nodes.map((node) => node.position);
  const stretch = (axis, wanted) => {
    const gaps = places.slice(0, 200).map((a) => {
      const apart = (b, along) => Math.abs(a[along] - b[along]);
      return fewest(
        places.filter((b) => apart(b, axis) > apart(b, 1 - axis)).map((b) => apart(b, axis)),
      );
    });
    return clamp(wanted / gaps.sort((a, b) => a - b)[gaps.length >> 2], 1, 2.5);
  };
  const [across, down] = [stretch(0, 132), stretch(1, 112)];
  return places.map(([x, y]) => [x * across, y * down]);
}

// From left to right, and back on the next band if the line is long.
function layered(nodes, hops) {
  const leaving = nodes.map(() => []);
  hops.forEach((hop) => leaving[hop.from].push(hop));
  const order = inOrder(leaving);
  const rank = new Map(order.map((node, at) => [node, at]));
  const forward = (node) => leaving[node].filter((hop) => rank.get(hop.to) > rank.get(node));
  const [columns, feeders] = [nodes.map(() => 0), nodes.map(() => [])];
  for (const hop of order.flatMap(forward)) {
    columns[hop.to] = Math.max(columns[hop.to], columns[hop.from] + 1);
    feeders[hop.to].push(hop);
  }
  // A source stands just before its reader.
  for (const node of order.filter((it) => !feeders[it].length && forward(it).length)) {
    columns[node] = fewest(forward(node).map((hop) => columns[hop.to])) - 1;
  }

  // The longest line is the top row, and each other line takes the first row that is free.
  const [reach, rows, taken] = [nodes.map(() => 0), [], new Set()];
  const straight = (node) => forward(node).filter((hop) => !isBad(hop));
  const worth = (hop) => reach[hop.to] + (hop.port ? 0.5 : 1);
  for (const node of order.toReversed()) reach[node] = most(straight(node).map(worth));
  // What only bad hops lead to comes last, and lower down.
  const isAside = [];
  for (const node of order) {
    isAside[node] =
      feeders[node].length > 0 && feeders[node].every((hop) => isBad(hop) || isAside[hop.from]);
  }
  for (const first of order.toSorted((a, b) => isAside[a] - isAside[b] || reach[b] - reach[a])) {
    const line = [];
    for (let node = first; node !== undefined && rows[node] === undefined;) {
      line.push(node);
      const next = straight(node).filter((hop) => rows[hop.to] === undefined);
      node = next.sort((a, b) => worth(b) - worth(a))[0]?.to;
    }
    if (!line.length) continue;
    const span = Array.from(
      { length: columns[line.at(-1)] - columns[first] + 1 },
      (_, at) => columns[first] + at,
    );
    let row = most(feeders[first].map((hop) => (rows[hop.from] ?? 0) + isBad(hop)));
    while (span.some((column) => taken.has(`${column} ${row}`))) row++;
    span.forEach((column) => taken.add(`${column} ${row}`));
    line.forEach((node) => (rows[node] = row));
  }

  const count = most(columns) + 1;
  const width = Math.ceil(count / Math.ceil(count / MOST_COLUMNS));
  const [bands, tops] = [columns.map((column) => Math.floor(column / width)), [0]];
  const heights = [];
  bands.forEach((band, node) => (heights[band] = Math.max(heights[band] ?? 0, rows[node] + 1)));
  for (const height of heights) tops.push(tops.at(-1) + (height ?? 1));
  return bands.map((band, node) => {
    const column = columns[node] % width;
    return [(band % 2 ? width - 1 - column : column) * COLUMN, (tops[band] + rows[node]) * ROW];
  });
}

// Each node after those that lead to it, but for the loops of a job.
function inOrder(leaving) {
  const [order, seen] = [[], new Set()];
  leaving.forEach((_, root) => {
    const path = seen.has(root) ? [] : [root];
    while (path.length) {
      seen.add(path.at(-1));
      const next = leaving[path.at(-1)].find((hop) => !seen.has(hop.to));
      if (next) path.push(next.to);
      else order.push(path.pop());
    }
  });
  return order.reverse();
}

// A straight line, or else the slightest curve that passes no other node. `at` is for its label.
function route(hop, hops, places) {
  const [from, to] = [places[hop.from], places[hop.to]];
  if (hop.from === hop.to) {
    const [x, y] = [from[0], from[1] - TILE / 2 - 3];
    return { path: `M${x - 10} ${y}c-14 -34 34 -34 20 -2`, at: [x, y - 26], length: 0 };
  }
  const [dx, dy] = [to[0] - from[0], to[1] - from[1]];
  const length = Math.hypot(dx, dy) || 1;
  const control = (bend) => [
    from[0] + dx / 2 + (dy / length) * bend,
    from[1] + dy / 2 - (dx / length) * bend,
  ];
  const along = (bend, t) => {
    const middle = control(bend);
    return [0, 1].map(
      (axis) => (1 - t) ** 2 * from[axis] + 2 * t * (1 - t) * middle[axis] + t ** 2 * to[axis],
    );
  };
  // A node is its tile, and the name under it.
  const covers = ([x, y], [px, py]) =>
    Math.abs(px - x) < TILE / 2 + 5 && py > y - TILE / 2 - 5 && py < y + TILE / 2 + 36;
  const steps = Array.from({ length: 99 }, (_, at) => (at + 1) / 100);
  const isSmall = places.length <= 200;
  const others = isSmall ? places.filter((_, node) => node !== hop.from && node !== hop.to) : [];
  const isClear = (bend) =>
    steps.map((t) => along(bend, t)).every((it) => !others.some((place) => covers(place, it)));
  const hasTwin =
    isSmall &&
    hops.some((other) => other !== hop && other.from === hop.to && other.to === hop.from);
  const earlier = isSmall
    ? hops.slice(0, hops.indexOf(hop)).filter((it) => it.from === hop.from && it.to === hop.to)
    : [];
  const bend =
    earlier.length * 56 || ([hasTwin ? 44 : 0, 44, -44, 90, -90, 130, -130].find(isClear) ?? 0);

  const start = steps.find((t) => !covers(from, along(bend, t))) ?? 0.3;
  const end = steps.findLast((t) => !covers(to, along(bend, t))) ?? 0.7;
  const [a, at, b] = [start, (start + end) / 2, end].map((t) => along(bend, t));
  const through = [0, 1].map((axis) => 2 * at[axis] - (a[axis] + b[axis]) / 2);
  return { path: `M${a}Q${through} ${b}`, at, length: Math.hypot(b[0] - a[0], b[1] - a[1]) };
}
