//! Congestion control that keeps a long path full although it loses packets.
//!
//! Cubic takes every loss for congestion, so 1% of loss over 150 ms holds it near 100 KB/s. Once a link has
//! carried some bulk over a long path, it gets a *floor* under Cubic's window: a little more than the path
//! has been seen to deliver in a round trip. A growing queue or heavy loss lowers the floor, and what is left
//! is plain Cubic, which therefore still claims its share of a busy path.
//!
//! quinn's BBR would not do. Its estimate of the bandwidth comes from single packets and never falls, so it
//! floods a slow path.

use std::any::Any;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use quinn_proto::RttEstimator;
use quinn_proto::congestion::{Controller, ControllerFactory, Cubic, CubicConfig};

/// On a shorter path, Cubic recovers from a loss soon enough.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(10);
/// More than a handshake and a greeting.
const BULK_BYTES: u64 = 16 << 10;
/// quinn spreads a window over a round trip. This lets a large site's returns leave in a small part of one.
const FIRST_FLOOR_BYTES: u64 = 256 << 10;
/// The floor over what the path delivers. It is the growth in a round trip, and on a full path it leaves a
/// queue of a quarter of one.
const GAIN: f64 = 1.25;
/// For some rounds after heavy loss, since the path may have no room for a queue.
const CAUTIOUS_GAIN: f64 = 1.05;
const CAUTIOUS_ROUNDS: u8 = 32;
/// The share of the floor that a bad round leaves, unless it lost more.
const BACK_OFF: f64 = 0.75;
/// A larger share is taken for congestion.
const MAX_RANDOM_LOSS: f64 = 0.04;
/// Up to three packets say little: they may be lost by chance, or their acknowledgements held back.
const FEW_BYTES: u64 = 4096;

pub(crate) struct Factory;

#[derive(Clone)]
struct FlooredCubic {
    cubic: Cubic,
    path: Path,
}

#[derive(Clone)]
enum Path {
    /// With the bytes delivered since the round trip was last short.
    Short(u64),
    /// Boxed, so that thousands of local links do not pay for it.
    Long(Box<Floor>),
}

#[derive(Clone)]
struct Floor {
    bytes: u64,
    /// The least round trip since nothing was in flight. An older one might be that of another route.
    base: Duration,
    is_idle: bool,
    cautious_rounds: u8,
    round: Round,
}

/// What happened in one base round trip.
#[derive(Clone)]
struct Round {
    start: Instant,
    least_round_trip: Duration,
    delivered_bytes: u64,
    lost_bytes: u64,
    /// A router has said that it is congested.
    is_marked: bool,
}

impl ControllerFactory for Factory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        static CUBIC: LazyLock<Arc<CubicConfig>> = LazyLock::new(Arc::default);
        Box::new(FlooredCubic { cubic: Cubic::new(CUBIC.clone(), now, mtu), path: Path::Short(0) })
    }
}

impl Controller for FlooredCubic {
    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, app_limited: bool, rtt: &RttEstimator) {
        self.cubic.on_ack(now, sent, bytes, app_limited, rtt);
        self.path.delivered(now, now.saturating_duration_since(sent), rtt.get(), bytes);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, app_limited: bool, largest: Option<u64>) {
        self.cubic.on_end_acks(now, in_flight, app_limited, largest);
        if let Path::Long(floor) = &mut self.path {
            floor.is_idle = in_flight == 0;
        }
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_persistent: bool, lost_bytes: u64) {
        self.cubic.on_congestion_event(now, sent, is_persistent, lost_bytes);
        self.path.congested(is_persistent, lost_bytes);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window().max(self.path.floor_bytes())
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl Path {
    fn floor_bytes(&self) -> u64 {
        match self {
            Self::Short(_) => 0,
            Self::Long(floor) => floor.bytes,
        }
    }

    /// `round_trip` is this packet's own. `smoothed` leaves out the time that acknowledgements are held back.
    fn delivered(&mut self, now: Instant, round_trip: Duration, smoothed: Duration, bytes: u64) {
        match self {
            _ if smoothed.min(round_trip) < LONG_ROUND_TRIP => *self = Self::Short(0),
            Self::Short(bulk) if *bulk + bytes < BULK_BYTES => *bulk += bytes,
            Self::Short(_) => *self = Self::Long(Box::new(Floor::new(now, round_trip))),
            Self::Long(floor) => floor.delivered(now, round_trip, bytes),
        }
    }

    fn congested(&mut self, is_persistent: bool, lost_bytes: u64) {
        let Self::Long(floor) = self else { return };
        floor.round.lost_bytes += lost_bytes;
        floor.round.is_marked |= lost_bytes == 0;
        if is_persistent {
            *self = Self::Short(0);
        }
    }
}

impl Floor {
    fn new(now: Instant, base: Duration) -> Self {
        Self { bytes: FIRST_FLOOR_BYTES, base, is_idle: false, cautious_rounds: 0, round: Round::new(now) }
    }

    fn delivered(&mut self, now: Instant, round_trip: Duration, bytes: u64) {
        if now >= self.round.start + self.base {
            let ended = std::mem::replace(&mut self.round, Round::new(now));
            self.learn_from(&ended);
        }
        self.base = if std::mem::take(&mut self.is_idle) { round_trip } else { self.base.min(round_trip) };
        self.round.least_round_trip = self.round.least_round_trip.min(round_trip);
        self.round.delivered_bytes += bytes;
    }

    fn learn_from(&mut self, round: &Round) {
        let scale = |bytes: u64, factor: f64| (bytes as f64 * factor) as u64;
        let tolerated = scale(round.delivered_bytes + round.lost_bytes, MAX_RANDOM_LOSS).max(FEW_BYTES);
        let has_queue = round.delivered_bytes > FEW_BYTES && round.least_round_trip > self.base.mul_f64(GAIN);
        let wanted =
            scale(round.delivered_bytes, if self.cautious_rounds > 0 { CAUTIOUS_GAIN } else { GAIN });
        self.cautious_rounds = self.cautious_rounds.saturating_sub(1);
        if round.is_marked || round.lost_bytes > tolerated {
            self.bytes = scale(self.bytes, BACK_OFF).min(self.bytes.saturating_sub(round.lost_bytes));
            self.cautious_rounds = CAUTIOUS_ROUNDS;
        } else if has_queue {
            self.bytes = wanted.max(scale(self.bytes, BACK_OFF));
        } else {
            // A sender that had little to say has learnt nothing against the floor.
            self.bytes = wanted.max(self.bytes);
        }
    }
}

impl Round {
    fn new(start: Instant) -> Self {
        Self { start, least_round_trip: Duration::MAX, delivered_bytes: 0, lost_bytes: 0, is_marked: false }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const PACKET_BYTES: u64 = 1200;
    const FAR: Duration = Duration::from_millis(150);

    fn deliver(path: &mut Path, round_trip: Duration, packets: u64) {
        let now = Instant::now();
        (0..packets).for_each(|_| path.delivered(now, round_trip, round_trip, PACKET_BYTES));
    }

    /// Keeps the floor's worth in flight for a minute, paced as quinn does, through a bottleneck that passes a
    /// packet in each `gap` and loses every hundredth. Returns, of the last 40 s: the share of the bottleneck
    /// that was used, the share of packets that its queue dropped, and the mean wait there in round trips.
    fn simulate(gap: Duration, max_wait: Duration) -> [f64; 3] {
        let (start, mut path) = (Instant::now(), Path::Short(0));
        let mut flight = VecDeque::<(Instant, Instant, bool)>::new();
        let (mut idle_at, mut next_send, mut serial) = (start, start, 0);
        let (mut passed, mut dropped, mut waited) = (0, 0, Duration::ZERO);
        for now in (0..600_000).map(|tick| start + Duration::from_micros(100) * tick) {
            if now == start + Duration::from_secs(20) {
                (passed, dropped, waited) = (0, 0, Duration::ZERO);
            }
            while let Some((due, sent, is_lost)) = flight.pop_front_if(|(due, ..)| *due <= now) {
                match is_lost {
                    true => path.congested(false, PACKET_BYTES),
                    false => path.delivered(due, due - sent, FAR, PACKET_BYTES),
                }
            }
            let window = (path.floor_bytes() / PACKET_BYTES).max(2) as u32;
            while flight.len() < window as usize && next_send <= now {
                next_send = next_send.max(now - Duration::from_millis(1)) + FAR * 4 / 5 / window;
                let wait = idle_at.saturating_duration_since(now);
                let is_dropped = wait > max_wait;
                match is_dropped {
                    true => dropped += 1,
                    false => (idle_at, passed, waited) = (now + wait + gap, passed + 1, waited + wait),
                }
                serial += 1;
                flight.push_back((now + wait + FAR, now, is_dropped || serial % 100 == 0));
            }
        }
        let used = (gap * passed).as_secs_f64() / 40.0;
        [used, f64::from(dropped) / f64::from(passed + dropped), (waited / passed).div_duration_f64(FAR)]
    }

    #[test]
    fn only_bulk_over_a_long_path_gets_a_floor() {
        let mut path = Path::Short(0);
        deliver(&mut path, Duration::from_millis(1), 10_000);
        deliver(&mut path, FAR, BULK_BYTES / PACKET_BYTES);
        assert_eq!(path.floor_bytes(), 0);
        deliver(&mut path, FAR, 1);
        assert_eq!(path.floor_bytes(), FIRST_FLOOR_BYTES);
        deliver(&mut path, Duration::from_millis(1), 1);
        assert_eq!(path.floor_bytes(), 0);
    }

    #[test]
    fn a_loss_leaves_the_window_but_a_blackout_does_not() {
        let (now, mut path) = (Instant::now(), Path::Short(0));
        deliver(&mut path, FAR, 20);
        let mut controller = FlooredCubic { cubic: Cubic::new(Arc::default(), now, 1200), path };
        controller.on_congestion_event(now, now, false, PACKET_BYTES);
        assert_eq!(controller.window(), FIRST_FLOOR_BYTES);
        controller.on_congestion_event(now, now, true, PACKET_BYTES);
        assert!(controller.window() < controller.initial_window());
    }

    #[test]
    fn a_queue_lowers_the_floor_but_a_longer_route_does_not() {
        let floor_after_slow_round = |was_idle| {
            let now = Instant::now();
            let mut floor = Floor { is_idle: was_idle, ..Floor::new(now, FAR) };
            floor.delivered(now, 2 * FAR, 10 * PACKET_BYTES);
            floor.delivered(now + 2 * FAR, 2 * FAR, PACKET_BYTES);
            floor.bytes
        };
        assert_eq!([false, true].map(floor_after_slow_round), [FIRST_FLOOR_BYTES / 4 * 3, FIRST_FLOOR_BYTES]);
    }

    #[test]
    fn a_lossy_path_is_filled_and_its_queue_stays_short() {
        // 2, 20 and 200 Mbit/s.
        for gap in [4800, 480, 48].map(Duration::from_micros) {
            let found @ [used, dropped, wait] = simulate(gap, FAR);
            assert!(used > 0.95 && dropped == 0.0 && wait < 0.35, "{gap:?}: {found:?}");
        }
    }

    #[test]
    fn a_path_with_no_room_for_a_queue_is_not_flooded() {
        for gap in [4800, 480, 48].map(Duration::from_micros) {
            let found @ [used, dropped, _] = simulate(gap, FAR / 30);
            assert!(used > 0.6 && dropped < MAX_RANDOM_LOSS, "{gap:?}: {found:?}");
        }
    }
}
