//! Runs a program's steps, each as its requisites allow.

mod arguments;
mod attempt;
mod guards;
mod host;
mod listen;
mod slots;
mod verdict;

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, Sender, channel};

use brine_value::{Map, Value, map};

pub use self::arguments::is_for_any_state;
use self::attempt::{Outcome, Task};
pub use self::host::{Call, Host, Parameters, Work};
use self::verdict::{Verdict, has_changes, has_failed};
use crate::chunk::Requisite;
use crate::compile::Step;
use crate::high::Places;
use crate::{Chunk, Errors, Program};

/// The most `parallel` states that run at once.
const MAX_PARALLEL: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    pub is_test: bool,
    pub failhard: bool,
    /// 0 leaves only our own bound.
    pub max_parallel: usize,
}

pub struct Finished {
    /// By tag, in the order in which they started.
    pub results: Map,
    /// Some state failed, and no `onfail` state with `onfail_stop: False` made up for it.
    pub has_failed: bool,
}

/// Runs one chunk with no regard to requisites, and gives its result.
pub fn run_alone(host: &mut dyn Host, chunk: Chunk, is_test: bool) -> Result<Map, Errors> {
    let fire_event = chunk.value("fire_event").clone();
    let task = Task::new(host, 0, chunk, &Places::default(), is_test);
    if !task.faults.is_empty() {
        return Err(task.faults);
    }
    let Outcome { mut result, calls } = task.perform(host);
    result.set("__run_num__", calls - 1);
    host.announce(&fire_event, &result, 1);
    Ok(result)
}

impl Program {
    pub fn run(&self, host: &mut dyn Host, options: RunOptions) -> Finished {
        let mut run = Run::new(self, host, options);
        run.take_steps(&self.order);
        let listeners = run.listen();
        run.finish(listeners)
    }

    /// Runs the states of one id, and what they need.
    pub fn run_id(&self, id: &str, host: &mut dyn Host, options: RunOptions) -> Finished {
        let steps = &self.graph.steps;
        let wanted = self.order.iter().rev().filter(|&&step| self.chunks[steps[step].chunk].id() == id);
        let mut stack: Vec<_> = wanted.map(|&step| (step, false)).collect();
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        while let Some((step, is_ready)) = stack.pop() {
            if is_ready {
                order.push(step);
            } else if seen.insert(step) {
                stack.push((step, true));
                stack.extend(steps[step].needs.iter().rev().map(|&(needed, _)| (needed, false)));
            }
        }
        let mut run = Run::new(self, host, options);
        run.take_steps(&order);
        run.finish(Map::new())
    }
}

#[derive(Clone, Default)]
enum Progress {
    #[default]
    Waiting,
    /// With its `__run_num__`.
    InBackground(usize),
    Done(Map),
}

type StepResult = (usize, Map);

struct Run<'a> {
    program: &'a Program,
    host: &'a mut dyn Host,
    options: RunOptions,
    /// By step.
    progress: Vec<Progress>,
    next_number: usize,
    /// `parallel` steps that wait for others in the background, while the run goes on.
    deferred: Vec<usize>,
    in_background: usize,
    finished: (Sender<StepResult>, Receiver<StepResult>),
    is_halted: bool,
}

impl<'a> Run<'a> {
    fn new(program: &'a Program, host: &'a mut dyn Host, options: RunOptions) -> Self {
        Self {
            program,
            host,
            options,
            progress: vec![Progress::Waiting; program.graph.steps.len()],
            next_number: 0,
            deferred: Vec::new(),
            in_background: 0,
            finished: channel(),
            is_halted: false,
        }
    }

    fn take_steps(&mut self, order: &[usize]) {
        for &step in order {
            while let Ok(finished) = self.finished.1.try_recv() {
                self.collect(finished);
            }
            if self.is_parallel(step) && !self.can_start(step) {
                self.deferred.push(step);
                continue;
            }
            while !self.can_start(step) && self.wait() {}
            self.take(step);
        }
        while self.wait() {}
    }

    fn is_parallel(&self, step: usize) -> bool {
        let Step { chunk, is_dry_run, .. } = self.program.graph.steps[step];
        !is_dry_run && self.program.chunks[chunk].flag("parallel")
    }

    fn can_start(&self, step: usize) -> bool {
        let room = Some(self.options.max_parallel)
            .filter(|most| (1..MAX_PARALLEL).contains(most))
            .unwrap_or(MAX_PARALLEL);
        (self.in_background < room || !self.is_parallel(step))
            && self.program.graph.steps[step].needs.iter().all(|&(needed, _)| self.result(needed).is_some())
    }

    /// Waits for a step in the background. False if there is none.
    fn wait(&mut self) -> bool {
        let finished = (self.in_background > 0).then(|| self.finished.1.recv().ok()).flatten();
        finished.map(|finished| self.collect(finished)).is_some()
    }

    fn collect(&mut self, (step, mut result): (usize, Map)) {
        self.in_background -= 1;
        if let Progress::InBackground(number) = self.progress[step] {
            result.set("__run_num__", number);
        }
        self.record(step, result);
        for step in std::mem::take(&mut self.deferred) {
            if self.can_start(step) { self.take(step) } else { self.deferred.push(step) }
        }
    }

    fn result(&self, step: usize) -> Option<&Map> {
        if let Progress::Done(result) = &self.progress[step] { Some(result) } else { None }
    }

    fn take(&mut self, step: usize) {
        if self.is_halted || self.host.is_stopped() || self.result(step).is_some() {
            return;
        }
        let program = self.program;
        let Step { chunk: position, is_dry_run, ref needs, .. } = program.graph.steps[step];
        let chunk = &program.chunks[position];
        let met = needs.iter().filter_map(|&(needed, requisite)| Some((requisite, self.result(needed)?)));
        let verdict = Verdict::of(met);
        let is_watch_fired = match verdict {
            Verdict::Run | Verdict::RunWithoutWatch => false,
            Verdict::RunOrWatch => !is_dry_run,
            Verdict::Skip(comment) => return self.pass_over(step, true, comment.to_owned()),
            Verdict::Fail => {
                let failed = self.describe_needs(
                    step,
                    |_, result| has_failed(result),
                    |it| format!("{}.{}", it.sls(), it.id()),
                );
                let mut seen = HashSet::new();
                let failed: Vec<_> =
                    failed.iter().map(String::as_str).filter(|name| seen.insert(*name)).collect();
                return self.pass_over(
                    step,
                    false,
                    format!("One or more requisite failed: {}", failed.join(", ")),
                );
            }
        };
        let mut task = Task::new(
            self.host,
            position,
            chunk.clone(),
            &program.places,
            self.options.is_test || is_dry_run,
        );
        task.is_watch_muted = matches!(verdict, Verdict::RunWithoutWatch);
        if is_watch_fired {
            let is_changed = |requisite, result: &Map| requisite == Requisite::Watch && has_changes(result);
            task.changed_watches =
                Some(self.describe_needs(step, is_changed, |it| format!("{}: {}", it.module(), it.id())));
        }
        if is_dry_run {
            self.progress[step] = Progress::Done(task.perform(self.host).result);
        } else if self.is_parallel(step) {
            self.start_in_background(step, task);
        } else {
            let result = self.perform(task);
            self.record(step, result);
        }
    }

    fn describe_needs(
        &self,
        step: usize,
        is_wanted: impl Fn(Requisite, &Map) -> bool,
        describe: impl Fn(&Chunk) -> String,
    ) -> Vec<String> {
        let Program { chunks, graph, .. } = self.program;
        let needs = graph.steps[step].needs.iter();
        let wanted = needs
            .filter(|&&(needed, requisite)| self.result(needed).is_some_and(|it| is_wanted(requisite, it)));
        wanted.map(|&(needed, _)| describe(&chunks[graph.steps[needed].chunk])).collect()
    }

    /// As in Salt, each attempt and each `mod_watch` takes a number.
    fn perform(&mut self, task: Task) -> Map {
        let Outcome { mut result, calls } = task.perform(self.host);
        self.next_number += calls - 1;
        result.set("__run_num__", self.take_number());
        result
    }

    fn take_number(&mut self) -> usize {
        self.next_number += 1;
        self.next_number - 1
    }

    fn start_in_background(&mut self, step: usize, task: Task) {
        let reply = Reply { step, to: self.finished.0.clone(), result: None };
        let work = move |host: &mut dyn Host| {
            let mut result = task.perform(host).result;
            if result.get_str("skip_watch").is_none() {
                result.set("__parallel__", true);
            }
            reply.send(result);
        };
        self.progress[step] = Progress::InBackground(self.take_number());
        self.in_background += 1;
        self.host.in_background(Box::new(work));
    }

    /// Records a step that its requisites keep from running. If a dry run is, so is the real one.
    fn pass_over(&mut self, step: usize, succeeded: bool, comment: String) {
        let position = self.program.graph.steps[step].chunk;
        let chunk = &self.program.chunks[position];
        let result = map! {
            "changes" => Map::new(),
            "result" => succeeded,
            "duration" => 0.0,
            "start_time" => self.host.time_of_day(),
            "comment" => comment,
            "__state_ran__" => false,
            "__run_num__" => self.take_number(),
            "__sls__" => chunk.value("__sls__"),
            "__id__" => chunk.id(),
            "name" => chunk.value("name"),
        };
        self.progress[step] = Progress::Done(result.clone());
        self.record(position, result);
    }

    fn record(&mut self, position: usize, result: Map) {
        self.announce(position, &result);
        self.is_halted |= self.halts(&self.program.chunks[position], &result);
        self.progress[position] = Progress::Done(result);
    }

    fn announce(&mut self, position: usize, result: &Map) {
        let chunks = &self.program.chunks;
        self.host.announce(chunks[position].get("fire_event").unwrap_or(&Value::Null), result, chunks.len());
    }

    fn halts(&self, chunk: &Chunk, result: &Map) -> bool {
        !self.options.is_test
            && has_failed(result)
            && chunk.get("failhard").map_or(self.options.failhard, Value::is_truthy)
    }

    fn is_made_up_for(&self, position: usize) -> bool {
        let Program { chunks, graph, .. } = self.program;
        let handlers = graph.steps[position].needed_by.iter().filter(|&&(later, requisite)| {
            requisite == Requisite::Onfail
                && chunks.get(later).and_then(|it| it.get("onfail_stop")) == Some(&false.into())
        });
        let mut results = handlers.map(|&(later, _)| self.result(later)).peekable();
        results.peek().is_some() && results.all(|result| result.is_some_and(|it| !has_failed(it)))
    }

    fn finish(self, listeners: Map) -> Finished {
        let is_failure =
            |position| self.result(position).is_some_and(has_failed) && !self.is_made_up_for(position);
        let has_failed = (0..self.program.chunks.len()).any(is_failure)
            || listeners.values().filter_map(Value::as_map).any(has_failed);
        let results =
            self.program.chunks.iter().zip(self.progress).filter_map(|(chunk, progress)| match progress {
                Progress::Done(result) => Some((chunk.tag(), result)),
                _ => None,
            });
        let mut results: Map = results.collect();
        results.sort_by_cached_key(|_, result| {
            result.as_map().and_then(|it| it.get_str("__run_num__")?.as_int())
        });
        results.extend(listeners);
        Finished { results, has_failed }
    }
}

/// Sends a result when it is dropped, so that the run never waits for work that has died.
struct Reply {
    step: usize,
    to: Sender<StepResult>,
    result: Option<Map>,
}

impl Reply {
    fn send(mut self, result: Map) {
        self.result = Some(result);
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let result = self
            .result
            .take()
            .unwrap_or_else(|| attempt::failure("Parallel process failed to return".into()));
        let _ = self.to.send((self.step, result));
    }
}
