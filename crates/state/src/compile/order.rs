//! The running order: of the steps whose requisites have run, the one with the least `order` is next.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use brine_value::Value;

use super::Graph;
use crate::Chunk;
use crate::chunk::Requisite;
use crate::high::text;

/// How far beyond all the numbered states `last` lies. Negative orders count back from there.
const LAST: i128 = 1_000_000;

/// Also makes each chunk's `order` a number. `None` if there is a cycle.
pub fn sort(graph: &Graph, chunks: &mut [Chunk]) -> Option<Vec<usize>> {
    let numbers = chunks.iter().filter_map(|chunk| chunk.get("order")?.as_int());
    let unnumbered = numbers.fold(1, |cap, order| if order >= cap { order.saturating_add(100) } else { cap });
    let last = unnumbered.saturating_add(LAST);
    for chunk in chunks.iter_mut() {
        match chunk.get("order") {
            Some(Value::Int(_) | Value::Float(_)) => {}
            Some(Value::Str(word)) if word == "last" => chunk.0.set("order", last),
            Some(Value::Str(word)) if word == "first" => chunk.0.set("order", 0),
            _ => chunk.0.set("order", unnumbered),
        }
    }

    let mut waiting_for: Vec<_> = graph.steps.iter().map(|step| step.needs.len()).collect();
    let free = (0..graph.steps.len()).filter(|&step| waiting_for[step] == 0);
    let mut ready: BinaryHeap<_> = free.map(|step| rank(step, graph, chunks, last)).collect();
    let mut order = Vec::with_capacity(graph.steps.len());
    while let Some(Reverse(Rank { step, .. })) = ready.pop() {
        order.push(step);
        for &(later, _) in &graph.steps[step].needed_by {
            waiting_for[later] -= 1;
            if waiting_for[later] == 0 {
                ready.push(rank(later, graph, chunks, last));
            }
        }
    }
    (order.len() == graph.steps.len()).then_some(order)
}

/// The fields are in order of precedence.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct Rank {
    /// A state is brought forward to the order of one that needs it directly.
    urgency: Order,
    order: Order,
    label: String,
    tag: String,
    step: usize,
}

fn rank(step: usize, graph: &Graph, chunks: &mut [Chunk], last: i128) -> Reverse<Rank> {
    let position = graph.steps[step].chunk;
    settle_order(&mut chunks[position], last);
    let chunk = &chunks[position];
    let (mut urgency, mut strongest) = (Order::of(chunk), Requisite::Onfail);
    for &(later, requisite) in &graph.steps[step].needed_by {
        // Salt passes over a requisite that ranks below one that it has seen.
        if requisite >= strongest {
            strongest = requisite;
            urgency = urgency.min(Order::of(&chunks[graph.steps[later].chunk]));
        }
    }
    let label = format!("{}{}{}", chunk.module(), chunk.name(), text(&chunk.0, "fun"));
    Reverse(Rank { urgency, order: Order::of(chunk), label, tag: chunk.tag(), step })
}

fn settle_order(chunk: &mut Chunk, last: i128) {
    if let Some(Value::Int(position)) = chunk.0.remove_str("name_order") {
        chunk.0.set("order", Order::of(chunk).0 + position as f64 / 10_000.0);
    }
    match chunk.value("order") {
        Value::Int(order) if order < 0 => chunk.0.set("order", order + last),
        Value::Float(order) if order < 0.0 => chunk.0.set("order", order + last as f64),
        _ => {}
    }
}

#[derive(Clone, Copy)]
struct Order(f64);

impl Order {
    fn of(chunk: &Chunk) -> Self {
        Self(match chunk.get("order") {
            Some(Value::Float(order)) => *order,
            other => other.and_then(Value::as_int).unwrap_or_default() as f64,
        })
    }
}

impl Ord for Order {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Order {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Order {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Order {}
