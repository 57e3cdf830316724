//! What must come before what.

use std::collections::HashSet;

use brine_target::Glob;
use brine_value::{Value, map};

use super::{Index, check, reference};
use crate::chunk::Requisite;
use crate::high::Places;
use crate::{Chunk, Errors};

/// Globs and `sls:` can join every state to every other.
const MAX_EDGES: usize = 2_000_000;

/// Step `n` is the real run of chunk `n`. The dry runs follow.
pub struct Graph {
    pub steps: Vec<Step>,
}

pub struct Step {
    pub chunk: usize,
    /// It only finds out, for a `prereq`, whether the chunk would change anything.
    pub is_dry_run: bool,
    pub needs: Vec<(usize, Requisite)>,
    pub needed_by: Vec<(usize, Requisite)>,
}

impl Step {
    fn new(chunk: usize, is_dry_run: bool) -> Self {
        Self { chunk, is_dry_run, needs: Vec::new(), needed_by: Vec::new() }
    }
}

impl Graph {
    pub fn new(
        chunks: &mut [Chunk],
        index: &Index,
        places: &Places,
        disabled: &[String],
    ) -> Result<Self, Errors> {
        let steps = (0..chunks.len()).map(|chunk| Step::new(chunk, false)).collect();
        let mut builder = Builder { steps, dry_runs: vec![None; chunks.len()], edges: HashSet::new() };
        let mut errors = Errors::new();
        let mut prerequiring = Vec::new();
        for (position, chunk) in chunks.iter().enumerate() {
            for requisite in
                Requisite::ALL.into_iter().filter(|it| !disabled.iter().any(|key| key == it.key()))
            {
                let key = requisite.key();
                let within = || format!("in state [{}] in SLS [{}]", chunk.name(), chunk.sls());
                for (kind, target) in chunk.list(key).iter().filter_map(reference) {
                    let Value::Str(target) = target else {
                        if *target != Value::Null {
                            errors.push(format!(
                                "Requisite [{key}: {kind}] {} must have a string as the value{}\nhint: quote it",
                                within(),
                                places.of_argument(&chunk.0, key)
                            ));
                        }
                        continue;
                    };
                    let found = index.find(kind, target);
                    if found.is_empty() && (kind != "sls" || Glob::is_literal(target)) {
                        errors.push(format!(
                            "Referenced state does not exist for requisite [{key}: ({kind}: {target})] {}{}{}",
                            within(),
                            places.of_argument(&chunk.0, key),
                            index.hint(kind, target, chunks)
                        ));
                    }
                    for &other in found.iter() {
                        if requisite == Requisite::Prereq {
                            builder.add_prereq(position, other);
                            prerequiring.push(position);
                        } else {
                            builder.add(position, requisite, other);
                        }
                    }
                    if builder.edges.len() > MAX_EDGES {
                        let place = places.of_argument(&chunk.0, key);
                        return Err(vec![format!(
                            "Requisites join more than {MAX_EDGES} pairs of states{place}\nhint: let one `test.nop` \
                             require the many, and the others require that"
                        )]);
                    }
                }
            }
        }
        check(errors)?;
        for position in prerequiring {
            chunks[position].0.set("__prerequiring__", true);
        }
        for step in builder.steps.iter().filter(|step| step.is_dry_run) {
            chunks[step.chunk].0.set("__prereq__", true);
        }
        Ok(Self { steps: builder.steps })
    }

    pub fn describe_cycle(&self, chunks: &[Chunk], places: &Places) -> String {
        let cycle = self.find_cycle();
        let chunk = |step: usize| &chunks[self.steps[step].chunk];
        let label = |step| {
            let chunk = chunk(step);
            let mut label = map! { "SLS" => chunk.sls(), "ID" => chunk.id() };
            if chunk.name() != chunk.id() {
                label.set("NAME", chunk.name());
            }
            Value::Map(label)
        };
        let key = |later, requisite: Requisite| match requisite {
            Requisite::Require if chunk(later).get("require").is_none() => "prereq",
            _ => requisite.key(),
        };
        let edges = cycle.iter().map(|&(earlier, later, it)| {
            format!("({}, '{}', {})", label(later), key(later, it), label(earlier))
        });
        let mut message =
            format!("Recursive requisites were found: {}", edges.collect::<Vec<_>>().join(", "));
        for &(earlier, later, requisite) in cycle.iter().rev() {
            let place = places.of_argument(&chunk(later).0, requisite.key());
            message += &format!(
                "{place}{}waits for `{}`",
                if place.is_empty() { "\n  one " } else { " " },
                chunk(earlier).id()
            );
        }
        message + "\nhint: remove one of these requisites, or the `_in` form that adds it"
    }

    /// Each edge as the earlier step, the later one, and what joins them.
    fn find_cycle(&self) -> Vec<(usize, usize, Requisite)> {
        let (mut next_edge, mut is_on_path) = (vec![0; self.steps.len()], vec![false; self.steps.len()]);
        for root in 0..self.steps.len() {
            let (mut path, mut at) = (Vec::new(), root);
            loop {
                is_on_path[at] = true;
                if let Some(&(later, requisite)) = self.steps[at].needed_by.get(next_edge[at]) {
                    next_edge[at] += 1;
                    path.push((at, later, requisite));
                    if is_on_path[later] {
                        return path.into_iter().skip_while(|(earlier, ..)| *earlier != later).collect();
                    }
                    at = later;
                } else {
                    is_on_path[at] = false;
                    let Some((earlier, ..)) = path.pop() else { break };
                    at = earlier;
                }
            }
        }
        Vec::new()
    }
}

struct Builder {
    steps: Vec<Step>,
    /// By chunk.
    dry_runs: Vec<Option<usize>>,
    edges: HashSet<(usize, usize, Requisite)>,
}

impl Builder {
    /// A chunk's dry run needs what the chunk does.
    fn add(&mut self, chunk: usize, requisite: Requisite, needed: usize) {
        for step in self.dry_runs[chunk].into_iter().chain([chunk]) {
            self.join(needed, step, requisite);
        }
    }

    /// The target's dry run, then the chunk, then the target.
    fn add_prereq(&mut self, chunk: usize, target: usize) {
        let dry_run = self.dry_runs[target].unwrap_or_else(|| {
            let dry_run = self.steps.len();
            self.steps.push(Step::new(target, true));
            for (needed, requisite) in self.steps[target].needs.clone() {
                if requisite != Requisite::Prereq {
                    self.join(needed, dry_run, requisite);
                }
            }
            dry_run
        });
        self.dry_runs[target] = Some(dry_run);
        self.join(dry_run, chunk, Requisite::Prereq);
        self.join(chunk, target, Requisite::Require);
        if let Some(own) = self.dry_runs[chunk] {
            self.join(dry_run, own, Requisite::Prereq);
        }
    }

    fn join(&mut self, earlier: usize, later: usize, requisite: Requisite) {
        if self.edges.insert((earlier, later, requisite)) {
            self.steps[earlier].needed_by.push((later, requisite));
            self.steps[later].needs.push((earlier, requisite));
        }
    }
}
