//! Reports as one picture: the headline series as bars, and below them every target against its limit.

mod canvas;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use self::canvas::{Canvas, LEFT, RIGHT, figure};
use crate::report::{Limit, Report, Section, Series, Side, Target};

const ROW: f64 = 24.0;
const BAR_HEIGHT: f64 = 14.0;
/// A bar is never thinner, so that a small value still shows.
const MIN_BAR_WIDTH: f64 = 2.0;
const MAX_NAME_CHARS: usize = 44;
const MAX_TITLE_CHARS: usize = 104;

const NAMES_X: f64 = LEFT + 12.0;
const HEADLINES_X: f64 = 350.0;
/// Leaves room for the figures after the longest bar.
const HEADLINES_WIDTH: f64 = 340.0;
const VALUES_END_X: f64 = 400.0;
const WANTED_X: f64 = 416.0;
const LIMIT_X: f64 = 684.0;
/// The targets' scale runs from a tenth of the limit to ten times it.
const DECADE_WIDTH: f64 = 112.0;

#[derive(clap::Args)]
pub struct Args {
    /// JSON files of earlier runs
    #[arg(required = true)]
    reports: Vec<PathBuf>,
}

pub fn print(args: &Args) -> Result<()> {
    let reports = args.reports.iter().map(|path| Report::read(path)).collect::<Result<Vec<_>>>()?;
    Ok(std::io::stdout().write_all(draw(&reports).as_bytes())?)
}

pub fn draw(reports: &[Report]) -> String {
    let sections = || reports.iter().flat_map(|report| &report.sections);
    let mut canvas = Canvas::default();
    let with_headlines: Vec<_> = sections().filter(|section| headlines(section).next().is_some()).collect();
    if !with_headlines.is_empty() {
        draw_heading(
            &mut canvas,
            "Side by side",
            "Medians, with whiskers from the least to the most. Each group has its own scale.",
        );
        with_headlines.into_iter().for_each(|section| draw_headlines(&mut canvas, section));
    }
    let targets: Vec<_> = sections().flat_map(|section| &section.targets).collect();
    if !targets.is_empty() {
        let met = targets.iter().filter(|target| target.met).count();
        let heading = format!("Targets: {met} of {} met", targets.len());
        draw_heading(&mut canvas, &heading, "Each bar runs from the limit to the value, on a log scale.");
        draw_column_heads(&mut canvas);
        for section in sections().filter(|section| !section.targets.is_empty()) {
            draw_title(&mut canvas, section);
            section.targets.iter().for_each(|target| draw_target(&mut canvas, target));
        }
    }
    let hardware = Vec::from_iter(reports.iter().map(Report::hardware).collect::<BTreeSet<_>>()).join("; ");
    canvas.advance(36.0);
    canvas.text(LEFT, "small", &format!("Measured on {hardware}"));
    canvas.finish("Brine's benchmarks")
}

fn headlines(section: &Section) -> impl Iterator<Item = (&Series, Side)> {
    section.series.iter().filter_map(|series| Some((series, series.headline?)))
}

fn draw_heading(canvas: &mut Canvas, heading: &str, explanation: &str) {
    canvas.advance(if canvas.is_empty() { 32.0 } else { 52.0 });
    canvas.text(LEFT, "heading", heading);
    canvas.advance(22.0);
    canvas.text(LEFT, "small", explanation);
}

fn draw_title(canvas: &mut Canvas, section: &Section) {
    canvas.advance(ROW - 2.0);
    canvas.rect(LEFT, RIGHT, 1.0, "grid");
    canvas.advance(17.0);
    canvas.shortened_text(LEFT, "title", &section.title, MAX_TITLE_CHARS);
}

fn draw_headlines(canvas: &mut Canvas, section: &Section) {
    draw_title(canvas, section);
    for (series, side) in headlines(section) {
        let peers = headlines(section).filter(|(peer, _)| peer.unit == series.unit);
        let most = peers.map(|(peer, _)| peer.max).fold(0.0, f64::max);
        // `max` also passes over what is not a number.
        let x = |value: f64| HEADLINES_X + MIN_BAR_WIDTH.max(value / most * HEADLINES_WIDTH);
        let (least_x, most_x) = (x(series.min), x(series.max));
        canvas.advance(ROW);
        canvas.shortened_text(NAMES_X, "name", &series.name, MAX_NAME_CHARS);
        let class = match side {
            Side::Brine => "brine",
            Side::Reference => "reference",
        };
        canvas.rect(HEADLINES_X, x(series.median()), BAR_HEIGHT, class);
        // Whiskers with no room between them would only hide the bar.
        if most_x - least_x > 2.0 * MIN_BAR_WIDTH {
            canvas.rect(least_x, most_x, 1.0, "ink");
            canvas.tick(least_x, BAR_HEIGHT / 2.0, "ink");
            canvas.tick(most_x, BAR_HEIGHT / 2.0, "ink");
        }
        let median = format!("{} {}", figure(series.median()), series.unit);
        let spread =
            (series.min < series.max).then(|| format!("{}–{}", figure(series.min), figure(series.max)));
        canvas.text_with_aside(most_x + 8.0, &median, &spread.unwrap_or_default());
    }
}

fn draw_column_heads(canvas: &mut Canvas) {
    canvas.advance(ROW);
    canvas.text(VALUES_END_X, "small end", "value");
    canvas.text(WANTED_X, "small", "wanted");
    for (decades, label) in [(-1.0, "10× worse"), (0.0, "limit"), (1.0, "10× better")] {
        canvas.text(LIMIT_X + decades * DECADE_WIDTH, "small middle", label);
    }
    canvas.advance(-8.0);
}

fn draw_target(canvas: &mut Canvas, target: &Target) {
    let verdict = if target.met { "met" } else { "missed" };
    canvas.advance(ROW);
    canvas.shortened_text(NAMES_X, "name", &target.name, MAX_NAME_CHARS);
    canvas.text(VALUES_END_X, "value end", &figure(target.value));
    let wanted = match target.wanted {
        Limit::AtMost(limit) => format!("at most {}", figure(limit)),
        Limit::AtLeast(limit) => format!("at least {}", figure(limit)),
    };
    canvas.text(WANTED_X, "muted", &wanted);
    canvas.rect(LIMIT_X - DECADE_WIDTH, LIMIT_X + DECADE_WIDTH, BAR_HEIGHT, "track");
    let decades = decades_better(target);
    let length = (decades.abs().min(1.0) * DECADE_WIDTH).max(MIN_BAR_WIDTH + 1.0);
    let direction = if target.met { 1.0 } else { -1.0 };
    let end = LIMIT_X + direction * length;
    canvas.rect(LIMIT_X.min(end), LIMIT_X.max(end), BAR_HEIGHT, verdict);
    if decades.abs() > 1.0 {
        canvas.arrowhead(end, direction * BAR_HEIGHT / 2.0, verdict);
    }
    canvas.tick(LIMIT_X, ROW, "ink");
    canvas.text(RIGHT, &format!("value end {verdict}"), verdict);
}

/// Below zero if it is worse than its limit. No ratio leads to or from zero, so that is off the scale.
fn decades_better(target: &Target) -> f64 {
    let (greater, lesser) = match target.wanted {
        Limit::AtMost(limit) => (limit, target.value),
        Limit::AtLeast(limit) => (target.value, limit),
    };
    match target.met {
        _ if greater == lesser => 0.0,
        _ if greater > 0.0 && lesser > 0.0 => (greater / lesser).log10(),
        true => f64::INFINITY,
        false => f64::NEG_INFINITY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart_of(series: Vec<Series>, targets: Vec<Target>) -> String {
        let mut report = Report::new("brine".as_ref()).unwrap();
        report.sections.push(Section { title: "a <b> & \u{1}c".into(), series, targets, notes: Vec::new() });
        draw(&[report])
    }

    #[test]
    fn better_is_above_zero_for_either_kind_of_limit() {
        let at_most = |value, limit| decades_better(&Target::at_most("", value, limit));
        let at_least = |value, limit| decades_better(&Target::at_least("", value, limit));
        assert_eq!([at_most(2.0, 20.0), at_most(200.0, 20.0), at_most(0.0, 0.0)], [1.0, -1.0, 0.0]);
        assert_eq!([at_least(200.0, 20.0), at_least(2.0, 20.0)], [1.0, -1.0]);
        assert_eq!([at_most(-0.5, 1.0), at_most(3.0, 0.0)], [f64::INFINITY, f64::NEG_INFINITY]);
        assert_eq!(at_least(f64::NAN, 1.0), f64::NEG_INFINITY);
    }

    #[test]
    fn only_headlines_get_bars_and_text_is_escaped() {
        let series = |name| Series::new(name, "ms", vec![1.0, 2.0, 4.0]);
        let svg = chart_of(vec![series("marked").headline(Side::Brine), series("plain")], Vec::new());
        assert!(svg.contains(">marked<") && !svg.contains("plain") && !svg.contains("Targets"), "{svg}");
        assert!(svg.contains(">a &lt;b&gt; &amp; c<"), "{svg}");
    }

    #[test]
    fn every_coordinate_is_a_number_whatever_the_values() {
        for value in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            let series = vec![Series::new("", "ms", vec![value]).headline(Side::Reference)];
            let svg =
                chart_of(series, vec![Target::at_most("", value, 0.0), Target::at_least("", value, 1.0)]);
            assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
        }
    }
}
