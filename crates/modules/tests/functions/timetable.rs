//! When scheduled jobs are due, by clocks that the tests move.

use std::time::Duration;

use brine_modules::{Now, Timetable};
use brine_value::{Map, yaml};
use jiff::Timestamp;
use jiff::tz::TimeZone;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The clocks go forward at 02:00 on 29 March 2026, and back at 03:00 on 25 October.
const CENTRAL_EUROPE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

struct Clocks {
    timetable: Timetable,
    steady: u64,
    wall: i64,
    zone: TimeZone,
}

impl Clocks {
    fn at(start: &str, seed: u64) -> Self {
        let zone = TimeZone::posix(CENTRAL_EUROPE).unwrap();
        let wall = zone.to_timestamp(start.parse().unwrap()).unwrap().as_second();
        Self { timetable: Timetable::new(seed), steady: 0, wall, zone }
    }

    fn with(start: &str, job: &str) -> Self {
        let mut clocks = Self::at(start, 1);
        assert_eq!(clocks.update(&format!("job: {{function: test.ping, {job}}}")), [""; 0]);
        clocks
    }

    fn update(&mut self, schedule: &str) -> Vec<String> {
        let whens = Map::from_iter([("tea time", "Friday 4pm")]);
        self.timetable.update(yaml::load(schedule).unwrap().as_map().unwrap(), &whens, &self.now())
    }

    fn now(&self) -> Now {
        let wall = Timestamp::from_second(self.wall).unwrap().to_zoned_datetime(self.zone.clone());
        Now { steady: Duration::from_secs(self.steady), wall }
    }

    /// The wall and steady times of the runs in the next `seconds`.
    fn pass(&mut self, seconds: i64) -> Vec<(i64, u64)> {
        let (end, mut runs) = (self.steady + seconds as u64, Vec::new());
        loop {
            runs.extend(self.timetable.take_due(&self.now()).iter().map(|_| (self.wall, self.steady)));
            let wait = self.timetable.wait(&self.now()).map_or(u64::MAX, |wait| wait.as_secs());
            assert!(wait > 0, "a job stays due");
            let step = wait.min(end - self.steady);
            if step == 0 {
                return runs;
            }
            (self.steady, self.wall) = (self.steady + step, self.wall + step as i64);
        }
    }

    fn runs(&mut self, seconds: i64) -> String {
        let runs = self.pass(seconds).into_iter().map(|(wall, _)| Timestamp::from_second(wall).unwrap());
        let local = runs.map(|time| self.zone.to_datetime(time).strftime("%d %T").to_string());
        local.collect::<Vec<_>>().join(", ").replace(":00,", ",").trim_end_matches(":00").to_owned()
    }
}

#[test]
fn each_form_of_time_gives_its_runs() {
    // From a Monday, for a week.
    for (job, expected) in [
        ("days: 3, hours: 1, minutes: 30", "05 12:30, 08 14:00, 11 15:30"),
        ("days: 3, run_on_start: false", "08 12:30, 11 12:30"),
        ("cron: '15 3 * * 2,sat'", "06 03:15, 10 03:15"),
        ("cron: '15 3 7 * fri'", "07 03:15, 09 03:15"),
        ("cron: '15 3 7 * * 20'", "07 03:15:20"),
        ("cron: '@weekly', run_on_start: true", "05 12:30, 11 00"),
        ("when: ['Monday 5:00pm', 'thu 12:10 AM', tea time]", "05 17:00, 08 00:10, 09 16"),
        ("when: '17:05:09', until: '2026-01-07'", "05 17:05:09, 06 17:05:09"),
        ("when: 9:15am, after: 'Jan 10, 2026 10:00'", "11 09:15, 12 09:15"),
        ("when: ['1/6/2026 8:01pm', '2025-01-06 08:00']", "06 20:01"),
        ("once: '2026-01-07T01:02:03'", "07 01:02:03"),
        ("once: '07.01.2026 01:02', once_fmt: '%d.%m.%Y %H:%M'", "07 01:02"),
        ("days: 1, range: {start: Friday 9am, end: Sunday 9am}", "09 12:30, 10 12:30"),
        ("days: 2, range: {start: '2026-01-06', end: '2026-01-10', invert: true}", "05 12:30, 11 12:30"),
        ("hours: 60, skip_during_range: {start: 10pm, end: 6am}", "05 12:30, 10 12:30"),
        ("days: 1, enabled: false", ""),
        ("maxrunning: 1", ""),
    ] {
        assert_eq!(Clocks::with("2026-01-05T12:30", job).runs(7 * DAY), expected, "{job}");
    }
}

#[test]
fn a_daily_job_runs_once_on_the_days_when_the_clocks_change() {
    for (job, in_spring) in
        [("when: '2:30'", "29 03:30, 30 02:30"), ("cron: '30 2 * * *'", "29 03:00, 30 02:30")]
    {
        assert_eq!(Clocks::with("2026-03-28T12:00", job).runs(2 * DAY), in_spring);
        assert_eq!(Clocks::with("2026-10-24T12:00", job).runs(2 * DAY), "25 02:30, 26 02:30");
    }
    let hourly = Clocks::with("2026-10-25T01:00", "cron: '30 * * * *'").runs(4 * HOUR);
    assert_eq!(hourly, "25 01:30, 25 02:30, 25 02:30, 25 03:30");
}

#[test]
fn a_clock_that_was_wrong_neither_sets_off_old_jobs_nor_holds_up_new_ones() {
    let mut clocks = Clocks::with("2026-01-05T12:30", "when: 3:10am");
    clocks.wall += 10 * DAY;
    assert_eq!(clocks.runs(DAY), "16 03:10");
    clocks.wall -= 11 * DAY;
    assert_eq!(clocks.runs(DAY), "06 03:10");
}

#[test]
fn small_jumps_never_repeat_a_time_and_no_jump_moves_an_interval() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let [mut by_cron, mut by_interval] = [(); 2].map(|()| Clocks::at("2026-10-24T00:00", seed));
        by_cron.update("job: {function: f, cron: '*/20 * * * *'}");
        by_interval.update("{splay: {start: 5, end: 50}, job: {function: f, minutes: 20}}");
        let (mut times, mut steady) = (Vec::new(), Vec::new());
        for _ in 0..40 {
            let (jump, seconds) = (random.i64(-HOUR..HOUR), random.i64(HOUR..2 * HOUR));
            by_cron.wall += jump;
            by_interval.wall += jump * 1000;
            times.extend(by_cron.pass(seconds).into_iter().map(|(wall, _)| wall / 1200));
            steady.extend(by_interval.pass(seconds).into_iter().map(|(_, steady)| steady));
        }
        assert!(times.len() > 40 && times.is_sorted_by(|one, next| one < next), "seed {seed}");
        let gaps: Vec<_> = steady.windows(2).map(|pair| pair[1] - pair[0]).collect();
        assert!(gaps.iter().all(|gap| (1205..=1250).contains(gap)), "seed {seed}");
        assert!(gaps.iter().any(|gap| *gap != gaps[0]), "seed {seed}");
    }
}

#[test]
fn a_job_keeps_its_time_while_others_change_and_while_it_is_disabled() {
    let mut clocks = Clocks::with("2026-01-05T12:30", "hours: 1");
    assert_eq!(clocks.runs(HOUR / 2), "05 12:30");
    clocks.update("{enabled: false, job: {function: test.ping, hours: 1}}");
    assert_eq!(clocks.runs(HOUR), "");
    clocks.update("{job: {function: test.ping, hours: 1, enabled: true}, bad: 1}");
    assert_eq!(clocks.runs(HOUR), "05 14:30");
}

#[test]
fn a_bad_job_is_named_with_its_fault_and_the_others_go_on() {
    for (job, fault) in [
        ("seconds: 0", "between a second"),
        ("days: 1.0e+300", "between a second"),
        ("seconds: soon", "`seconds` must be a number"),
        ("seconds: 1, cron: '* * * * *'", "`seconds` and `cron` cannot"),
        ("cron: '61 * * * *'", "`cron` cannot be read"),
        ("when: 17:00", "`when` has 1020"),
        ("when: '25:00'", "no time like"),
        ("once: 5pm", "`once` must be like"),
        ("hours: 1, splay: {start: 5, end: 1}", "`splay` must be"),
        ("hours: 1, range: {start: 5pm}", "`range` lacks `end`"),
        ("hours: 1, skip_function: f", "does not support `skip_function`"),
    ] {
        let mut clocks = Clocks::at("2026-01-05T12:30", 1);
        let complaints =
            clocks.update(&format!("{{bad: {{function: f, {job}}}, good: {{function: f, days: 1}}}}"));
        assert!(complaints.concat().contains("job bad") && complaints[0].contains(fault), "{complaints:?}");
        assert_eq!(clocks.runs(HOUR), "05 12:30");
    }
}
