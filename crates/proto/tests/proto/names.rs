//! Names, addresses, job ids and clocks.

use std::time::Duration;

use brine_proto::{Address, Fingerprint, JobId, MAX_NAME_BYTES, Moment, NodeId, PeerClock, SitePath, codec};

#[test]
fn an_id_is_checked_alike_when_parsed_and_when_decoded() {
    let (longest, too_long) = ("x".repeat(MAX_NAME_BYTES), "é".repeat(128));
    let valid = ["web1.example.com", "a b", "北京", "...", "*", &longest];
    for text in valid.into_iter().chain(["", ".", "..", "a/b", "a\\b", "a\0", "a\n", "\u{9b}", &too_long]) {
        assert_eq!(text.parse::<NodeId>().is_ok(), valid.contains(&text), "{text:?}");
        assert_eq!(codec::unpack::<NodeId>(&codec::pack(&text)).is_ok(), valid.contains(&text), "{text:?}");
    }
}

#[test]
fn a_site_contains_itself_and_what_lies_below() {
    let eu = SitePath::root("global").unwrap().child("eu").unwrap();
    assert_eq!((eu.name(), eu.parent().unwrap().as_str()), ("eu", "global"));
    assert_eq!(eu.parent().unwrap().parent(), None);
    for (other, is_inside) in
        [("global/eu", true), ("global/eu/x", true), ("global/europe", false), ("global", false)]
    {
        assert_eq!(eu.contains(&other.parse().unwrap()), is_inside, "{other}");
    }
    assert!(eu.child("a/b").is_err() && SitePath::root("a/b").is_err());
    assert!(["", "/a", "a/", "a//b", "a/../b"].iter().all(|text| text.parse::<SitePath>().is_err()));
    assert!(["a"; 64].join("/").parse::<SitePath>().unwrap().child("a").is_err());
}

#[test]
fn addresses() {
    for (text, shown) in [
        ("salt", "salt:4507"),
        ("192.0.2.1:65535", "192.0.2.1:65535"),
        ("2001:db8::1", "[2001:db8::1]:4507"),
        ("[::1]", "[::1]:4507"),
        ("[fe80::1%eth0]:9", "[fe80::1%eth0]:9"),
    ] {
        assert_eq!(text.parse::<Address>().unwrap().to_string(), shown);
    }
    for text in ["", ":1", "a:", "a:0", "a:65536", "a:b:1", "[::1", "[::1]9", "[]", "a b", "tcp://a"] {
        assert!(text.parse::<Address>().is_err(), "{text}");
    }
    assert!(codec::unpack::<Address>(&codec::pack(&("a\nb", 4507))).is_err());
}

#[test]
fn a_fingerprint_is_read_with_or_without_colons() {
    let key = Fingerprint([0x0a; 32]);
    assert_eq!(key.to_string(), ["0a"; 32].join(":"));
    assert_eq!(format!(" {key}\n").parse::<Fingerprint>().unwrap(), key);
    assert_eq!("0A".repeat(32).parse::<Fingerprint>().unwrap(), key);
    assert!("0a".repeat(31).parse::<Fingerprint>().is_err());
}

#[test]
fn a_job_id_shows_its_time_and_origin() {
    let jid = JobId::next(None, 1_709_210_096_007, 42);
    assert_eq!(jid.to_string(), "20240229123456007042");
    assert_eq!(jid.start_time(), "2024, Feb 29 12:34:56.007042");
    assert_eq!(JobId::next(None, u64::MAX, u16::MAX).to_string().len(), 20);
    assert!(codec::unpack::<JobId>(&codec::pack(&u64::MAX)).is_err());
    let impossible =
        ["20230229000000000000", "20161231235960000000", "19691231235959000000", "99990101000000000000"];
    for text in impossible.into_iter().chain([
        "",
        "2024022912345600704",
        "2024022912345é00704",
        "20240229123456+07042",
    ]) {
        assert!(text.parse::<JobId>().is_err(), "{text}");
    }
}

#[test]
fn job_ids_rise_in_every_form_whatever_the_clock_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut last = JobId::next(None, 0, 999);
    for _ in 0..2000 {
        let jid = JobId::next(Some(last), rng.u64(..4_000_000_000_000), rng.u16(..));
        assert!(
            jid > last && jid.to_string() > last.to_string() && jid.to_bytes() > last.to_bytes(),
            "{jid}"
        );
        assert_eq!(jid.to_string().parse::<JobId>().unwrap(), jid);
        last = jid;
    }
}

#[test]
fn a_restated_deadline_is_early_by_the_age_of_the_reading() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let [theirs, ours, age, left] = [1 << 50, 1 << 50, 1 << 20, 1 << 30].map(|bound| rng.u64(..bound));
        let clock = PeerClock { theirs: Moment(theirs), ours: Moment(ours + age) };
        assert_eq!(clock.restate(Moment(ours + left)), Moment(theirs + left - age));
    }
}

#[test]
fn moments_saturate() {
    let (first, last) = (Moment(0), Moment(u64::MAX));
    assert_eq!(PeerClock { theirs: last, ours: first }.restate(last), last);
    assert_eq!(PeerClock { theirs: first, ours: last }.restate(first), first);
    assert_eq!((Moment(1) + Duration::MAX, first.since(last)), (last, Duration::ZERO));
}
