//! Orders a graph that is given as the needs of each node, without recursion.

/// More names than this are not worth reading in a cycle.
const LONGEST_PATH: usize = 20;

/// The nodes, each after those that it needs and otherwise in their own order; and cycles
/// that share no node, each from a node to the last one before that comes again.
pub(super) fn sort(needs: &[Vec<usize>]) -> (Vec<usize>, Vec<Vec<usize>>) {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        Not,
        /// At this place in the trail.
        Open(usize),
        Done,
    }
    let mut visits = vec![Visit::Not; needs.len()];
    let mut order = Vec::with_capacity(needs.len());
    let mut cycles = Vec::new();
    for start in 0..needs.len() {
        if visits[start] != Visit::Not {
            continue;
        }
        visits[start] = Visit::Open(0);
        let mut trail = vec![(start, needs[start].iter())];
        // The trail up to here leads into a cycle that was found already.
        let mut reported = 0;
        while let Some((node, rest)) = trail.last_mut() {
            match rest.next().map(|next| (*next, visits[*next])) {
                Some((next, Visit::Not)) => {
                    visits[next] = Visit::Open(trail.len());
                    trail.push((next, needs[next].iter()));
                }
                Some((_, Visit::Open(place))) if place >= reported => {
                    cycles.push(trail[place..].iter().map(|(node, _)| *node).collect());
                    reported = trail.len();
                }
                Some(_) => {}
                None => {
                    visits[*node] = Visit::Done;
                    order.push(*node);
                    trail.pop();
                    reported = reported.min(trail.len());
                }
            }
        }
    }
    (order, cycles)
}

/// For each node, whether it is among `starts` or they need it, however indirectly.
pub(super) fn reached(needs: &[Vec<usize>], starts: &[usize]) -> Vec<bool> {
    let mut reached = vec![false; needs.len()];
    let mut pending = starts.to_vec();
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut reached[node], true) {
            pending.extend(&needs[node]);
        }
    }
    reached
}

/// `a -> b -> a`, with the middle of a long cycle left out.
pub(super) fn path<'a>(cycle: &[usize], name: impl Fn(usize) -> &'a str) -> String {
    let mut names: Vec<_> = cycle
        .iter()
        .chain(cycle.first())
        .map(|node| name(*node))
        .collect();
    if names.len() > LONGEST_PATH {
        names.splice(LONGEST_PATH / 2..names.len() - LONGEST_PATH / 2, ["…"]);
    }
    names.join(" -> ")
}
