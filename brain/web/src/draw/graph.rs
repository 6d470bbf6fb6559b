//! A mission's tasks from left to right, each after those that it needs.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use skep_core::terminal::inert_line;
use skep_proto::v1::Task;

use crate::words::tone;

pub(crate) const MAX_DRAWN: usize = 200;
const WIDTH: usize = 156;
const HEIGHT: usize = 54;
const COLUMN: usize = WIDTH + 48;
const ROW: usize = HEIGHT + 16;
const MARGIN: usize = 4;

#[derive(Debug, PartialEq)]
struct Node {
    column: usize,
    row: usize,
    /// Its needs, its parent and its planner, less those that another of them already follows.
    after: Vec<usize>,
}

fn arrange(tasks: &[Task]) -> Vec<Node> {
    let numbers: HashMap<&String, usize> = tasks.iter().map(|task| &task.id).zip(0..).collect();
    let direct = |(number, task): (usize, &Task)| -> BTreeSet<usize> {
        let planner = tasks[..number].iter().rposition(|it| it.role == "planner");
        let named = task.needs.iter().chain(&task.parent).filter_map(|id| numbers.get(id).copied());
        named.chain(planner.filter(|_| task.label.starts_with("planned:"))).collect()
    };
    let direct: Vec<_> = tasks.iter().enumerate().map(direct).collect();
    let mut earlier = vec![BTreeSet::<usize>::new(); tasks.len()];
    let mut nodes: Vec<_> = tasks.iter().map(|_| Node { column: 0, row: 0, after: Vec::new() }).collect();
    let mut left: BTreeSet<usize> = (0..tasks.len()).collect();
    for column in 0..tasks.len() {
        let mut ready: Vec<usize> =
            left.iter().copied().filter(|it| direct[*it].is_disjoint(&left)).collect();
        // Near those that it follows, so that few lines cross.
        let height = |it: &usize| direct[*it].iter().map(|it| 100 * nodes[*it].row).sum::<usize>();
        ready.sort_by_key(|it| height(it) / direct[*it].len().max(1));
        for (row, task) in ready.into_iter().enumerate() {
            let implied: BTreeSet<usize> =
                direct[task].iter().flat_map(|it| &earlier[*it]).copied().collect();
            nodes[task] = Node { column, row, after: direct[task].difference(&implied).copied().collect() };
            earlier[task] = &implied | &direct[task];
            left.remove(&task);
        }
    }
    nodes
}

/// Each task is a link to `link(task)`.
pub fn graph(tasks: &[Task], link: impl Fn(&Task) -> String) -> Markup {
    let tasks = &tasks[..tasks.len().min(MAX_DRAWN)];
    let nodes = arrange(tasks);
    let rows_in = |column: usize| nodes.iter().filter(|node| node.column == column).count();
    let columns = nodes.iter().map(|node| node.column + 1).max().unwrap_or(1);
    let rows = (0..columns).map(rows_in).max().unwrap_or_default().max(1);
    let corner = |node: &Node| {
        (MARGIN + node.column * COLUMN, MARGIN + node.row * ROW + (rows - rows_in(node.column)) * ROW / 2)
    };
    let corners: Vec<_> = nodes.iter().map(corner).collect();
    let edge = |from: usize, to: usize| {
        let (x1, y1) = corners[from];
        let (x2, y2) = corners[to];
        let x1 = x1 + WIDTH;
        let y1 = y1 + HEIGHT / 2;
        let y2 = y2 + HEIGHT / 2;
        let turn = x2 - (COLUMN - WIDTH);
        format!("M{x1} {y1}H{turn}C{0} {y1} {0} {y2} {x2} {y2}", turn.midpoint(x2))
    };
    let width = (columns - 1) * COLUMN + WIDTH;
    let height = (rows - 1) * ROW + HEIGHT;
    html! {
        svg.graph width=(width + 2 * MARGIN) height=(height + 2 * MARGIN) role="group" aria-label="Tasks" {
            @for (to, node) in nodes.iter().enumerate() {
                @for from in &node.after { path.edge d=(edge(*from, to)) {} }
            }
            @for (task, (x, y)) in tasks.iter().zip(&corners) {
                @let status = task.status.replace('_', " ");
                a class={ "node " (tone(&task.status)) } href=(link(task)) {
                    title { (task.id) ": " (task.role) ", " (status) }
                    rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="10" {}
                    circle cx=(x + 16) cy=(y + 19) r="4" {}
                    text.name x=(x + 27) y=(y + 23) { (inert_line(&task.id, 15)) }
                    text x=(x + 12) y=(y + 42) { (inert_line(&task.role, 10)) " · " (status) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_stands_right_of_all_that_it_needs_and_implied_lines_are_left_out() {
        let task = |(id, needs): (&str, &str)| Task {
            id: id.to_owned(),
            needs: needs.split_whitespace().map(str::to_owned).collect(),
            ..Task::default()
        };
        let tasks = [("last", "a b c"), ("a", ""), ("b", "a"), ("c", "a undrawn")].map(task);
        let node = |column, row, after: &[usize]| Node { column, row, after: after.to_vec() };
        assert_eq!(
            arrange(&tasks),
            [node(2, 0, &[2, 3]), node(0, 0, &[]), node(1, 0, &[1]), node(1, 1, &[1])]
        );
    }
}
