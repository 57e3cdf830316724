//! Which of a sender's events a relay has had, since each may come by several ways and in any order.

use brine_proto::event::{Serial, Span};

/// A sender makes a new span when it restarts. Beyond this many, the stalest is forgotten, and could come again.
const MAX_SPANS: usize = 64;

/// Notes the serial, and says whether it is new.
pub fn mark(spans: &mut Vec<Span>, Serial { series, number }: Serial) -> bool {
    if spans.iter().any(|span| span.series == series && (span.first..=span.last).contains(&number)) {
        return false;
    }
    let mut joined = Span { series, first: number, last: number };
    let touches = |span: &mut Span| {
        span.series == series
            && (span.last.checked_add(1) == Some(number) || number.checked_add(1) == Some(span.first))
    };
    for span in spans.extract_if(.., touches) {
        (joined.first, joined.last) = (joined.first.min(span.first), joined.last.max(span.last));
    }
    if spans.len() == MAX_SPANS {
        spans.remove(0);
    }
    spans.reserve_exact(1);
    spans.push(joined);
    true
}

/// For a relay that numbers events itself.
pub fn next_serial(spans: &[Span], series: u64) -> Serial {
    let last = spans.iter().filter(|span| span.series == series).map(|span| span.last).max();
    Serial { series, number: last.map_or(0, |last| last.wrapping_add(1)) }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_serial_is_new_once_in_any_order() {
        for seed in 0..200 {
            let (mut random, mut spans, mut seen) =
                (fastrand::Rng::with_seed(seed), Vec::new(), BTreeSet::new());
            for _ in 0..300 {
                let (series, number) = (random.u64(..3), random.u64(..40).wrapping_sub(10));
                assert_eq!(
                    mark(&mut spans, Serial { series, number }),
                    seen.insert((series, number)),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn gaps_take_bounded_room_and_never_hide_an_event() {
        let mut spans = Vec::new();
        for number in (0..1000).step_by(2).chain((1..1000).step_by(2)) {
            assert!(mark(&mut spans, Serial { series: 7, number }) && spans.len() <= MAX_SPANS);
        }
        assert_eq!(next_serial(&spans, 7).number, 1000);
    }
}
