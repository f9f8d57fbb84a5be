//! Finds the channels that can take part in a deadlock.

/// For each edge, whether it lies on a cycle when directions are ignored.
///
/// The edges that join two trees make a spanning forest. Each other edge closes a cycle with the
/// forest's path between its ends; that path is then contracted, so none is walked twice.
pub(super) fn on_cycles(vertices: usize, edges: &[(usize, usize)]) -> Vec<bool> {
    let mut neighbours = vec![Vec::new(); vertices];
    for (edge, &(a, b)) in edges.iter().enumerate() {
        neighbours[a].push((b, edge));
        neighbours[b].push((a, edge));
    }
    let mut is_on_cycle = vec![true; edges.len()];
    let mut depths = vec![usize::MAX; vertices];
    // Each vertex's parent in the forest, and the edge to it.
    let mut parents = vec![(0, 0); vertices];
    for root in 0..vertices {
        if depths[root] != usize::MAX {
            continue;
        }
        depths[root] = 0;
        let mut unvisited = vec![root];
        while let Some(vertex) = unvisited.pop() {
            for &(child, edge) in &neighbours[vertex] {
                if depths[child] == usize::MAX {
                    (depths[child], parents[child]) = (depths[vertex] + 1, (vertex, edge));
                    is_on_cycle[edge] = false;
                    unvisited.push(child);
                }
            }
        }
    }
    let closing: Vec<_> =
        edges.iter().zip(&is_on_cycle).filter(|(_, closes)| **closes).map(|(it, _)| *it).collect();
    let mut merged_into: Vec<usize> = (0..vertices).collect();
    for (mut a, mut b) in closing {
        loop {
            (a, b) = (top(&mut merged_into, a), top(&mut merged_into, b));
            if a == b {
                break;
            }
            let deeper = if depths[a] > depths[b] { a } else { b };
            merged_into[deeper] = parents[deeper].0;
            is_on_cycle[parents[deeper].1] = true;
        }
    }
    is_on_cycle
}

/// The highest vertex of the contracted part that `vertex` is in.
fn top(merged_into: &mut [usize], mut vertex: usize) -> usize {
    while merged_into[vertex] != vertex {
        merged_into[vertex] = merged_into[merged_into[vertex]];
        vertex = merged_into[vertex];
    }
    vertex
}
