//! Date patterns, locales and zones.

use proptest::prelude::*;
use samovar::chrono::{DateTime, Datelike, Utc};
use samovar::{Mask, Type};

use super::support::{read, write};
use crate::engine::support::{block_on, seeded};

const TIME: &str = "2026-01-05 14:07:09.120";

async fn timestamp(mask: impl Into<Mask>, text: &str) -> Option<String> {
    read(Type::Timestamp.with_mask(mask), &[text]).await.remove(0)
}

#[tokio::test]
async fn each_letter_writes_its_part() {
    for (mask, expected) in [
        (Mask::new("dd/MM/yyyy HH:mm:ss.SSS"), "05/01/2026 14:07:09.120"),
        (Mask::new("EEE, d MMM ''yy h:mm a"), "Mon, 5 Jan '26 2:07 PM"),
        (Mask::new("G D F u W k K 'o''clock'"), "AD 5 1 1 2 14 2 o'clock"),
        (Mask::new("EEEE, d. MMMM").locale("de"), "Montag, 5. Januar"),
        (Mask::new("d MMMM, LLLL").locale("pl_PL"), "5 stycznia, styczeń"),
        (Mask::new("HH z Z X XXX").zone("Europe/Berlin"), "15 CET +0100 +01 +01:00"),
        (Mask::new("HH:mm zzzz").zone("Asia/Kolkata"), "19:37 GMT+05:30"),
        (Mask::new("HH X"), "14 Z"),
        (Mask::new("s.S s.SSSSSSS"), "9.1 9.1200000"),
        (Mask::new("s.S s.SSSSSSS").lenient(), "9.120 9.0000120"),
        (Mask::default().zone("-03:00"), "2026-01-05 11:07:09.120"),
    ] {
        assert_eq!(write(Type::Timestamp, mask, &[TIME]).await, [expected]);
    }
}

#[tokio::test]
async fn weeks_are_numbered_as_the_locale_says() {
    let week = |locale| Mask::new("YYYY-ww").locale(locale);
    assert_eq!(write(Type::Date, week("de"), &["2027-01-01"]).await, ["2026-53"]);
    assert_eq!(write(Type::Date, week("en"), &["2026-12-31"]).await, ["2027-01"]);
    let days = read(Type::Date.with_mask(week("de")), &["2026-53", "2027-53"]).await;
    assert_eq!(days, [Some("2026-12-28".into()), None]);
}

#[tokio::test]
async fn texts_are_read_however_they_are_padded_or_capitalised() {
    for (mask, text) in [
        (Mask::new("dd/MM/yyyy"), "05/09/2026"),
        (Mask::new("dd/MM/yyyy"), " 5/9/2026 "),
        (Mask::new("yyyyMMdd"), "20260905"),
        (Mask::new("MMM d yyyy"), "SEPTEMBER  5 2026"),
        (Mask::new("d MMM yyyy").locale("en-GB"), "5 Sep 2026"),
        (Mask::new("E d MMM yyyy").locale("fr"), "sam 5 sept. 2026"),
        (Mask::new("yyyy-DDD"), "2026-248"),
    ] {
        assert_eq!(timestamp(mask, text).await.as_deref(), Some("2026-09-05 00:00:00"), "{text}");
    }
}

#[tokio::test]
async fn only_a_lenient_mask_reads_what_is_not_quite_right() {
    for (format, text, leniently) in [
        ("dd/MM/yyyy", "31/02/2026", "2026-03-03 00:00:00"),
        ("dd/MM/yyyy", "01/13/2026", "2027-01-01 00:00:00"),
        ("dd/MM/yyyy", "31/01/26", "0026-01-31 00:00:00"),
        ("dd/MM/yyyy", "31/01/2026 or so", "2026-01-31 00:00:00"),
        ("yyyyMMdd", "2026011", "2026-01-01 00:00:00"),
        ("EEE dd/MM/yyyy", "Mon 31/01/2026", "2026-01-31 00:00:00"),
        ("HH:mm", "24:00", "1970-01-02 00:00:00"),
        ("hh:mm", "13:00", "1970-01-01 13:00:00"),
        ("ss.SSS", "00.0000001", "1970-01-01 00:00:00.001"),
    ] {
        assert_eq!(timestamp(format, text).await, None, "{text}");
        assert_eq!(timestamp(Mask::new(format).lenient(), text).await.as_deref(), Some(leniently));
    }
    for text in ["00/00/0000", "01/01/0000", "1/1/999999999", "1/1/99999999999999999999", "é"] {
        assert_eq!(timestamp(Mask::new("dd/MM/yyyy").lenient(), text).await, None, "{text}");
    }
}

#[tokio::test]
async fn a_fraction_keeps_its_meaning_at_any_length() {
    let declared = Type::Timestamp.with_mask("ss.SSS");
    let times = read(declared, &["00.5", "00.050", "00.123456000"]).await;
    let fractions = Vec::from_iter(times.iter().flatten().map(|time| &time[20..]));
    assert_eq!(fractions, ["500", "050", "123456"]);
}

#[tokio::test]
async fn two_digits_are_a_year_from_eighty_years_ago_to_twenty_from_now() {
    for year in [Utc::now().year() - 78, Utc::now().year() + 18] {
        let expected = format!("{year}-01-01 00:00:00");
        assert_eq!(timestamp("yy", &format!("{:02}", year % 100)).await, Some(expected));
    }
}

#[tokio::test]
async fn a_zone_moves_a_timestamp_to_utc_and_leaves_a_date() {
    let berlin = |format| Mask::new(format).zone("Europe/Berlin");
    for (mask, text, expected) in [
        (berlin("d.M.yyyy H:mm"), "1.7.2026 12:00", Some("2026-07-01 10:00:00")),
        (berlin("d.M.yyyy H:mm"), "1.7.2226 12:00", Some("2226-07-01 10:00:00")),
        (berlin("d.M.yyyy H:mm"), "25.10.2026 2:30", Some("2026-10-25 01:30:00")),
        (berlin("d.M.yyyy H:mm"), "29.3.2026 2:30", None),
        (berlin("d.M.yyyy H:mm").lenient(), "29.3.2026 2:30", Some("2026-03-29 01:30:00")),
        (berlin("d.M.yyyy H z"), "25.10.2026 2 CEST", Some("2026-10-25 00:00:00")),
        (berlin("d.M.yyyy H z"), "1.7.2026 12 PDT", Some("2026-07-01 19:00:00")),
        (berlin("d.M.yyyy H z"), "1.7.2026 12 IST", None),
        (berlin("d.M.yyyy HX"), "1.7.2026 12+05:30", Some("2026-07-01 06:30:00")),
        (
            Mask::new("d.M.yyyy H z").zone("Asia/Shanghai"),
            "1.7.2026 8 CST",
            Some("2026-07-01 00:00:00"),
        ),
        (Mask::default().zone("Europe/Berlin"), "2026-07-01T12:00", Some("2026-07-01 10:00:00")),
        (Mask::default().zone("Europe/Berlin"), "2026-07-01T12:00Z", Some("2026-07-01 12:00:00")),
    ] {
        assert_eq!(timestamp(mask, text).await.as_deref(), expected, "{text}");
    }
    let days =
        read(Type::Date.with_mask(berlin("d.M.yyyy H")), &["1.7.2026 0", "1.7.2026 2"]).await;
    assert_eq!(days, [Some("2026-07-01".into()), None]);
    assert_eq!(write(Type::Date, berlin("d.M. XXX"), &["2026-07-01"]).await, ["1.7. +02:00"]);
}

#[tokio::test]
async fn every_listed_pattern_writes_something() {
    for format in include_str!("dates.txt").lines() {
        assert_ne!(write(Type::Timestamp, format, &[TIME]).await, [""]);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_time_that_is_written_whole_is_read_back(
        millis in prop::collection::vec(0..253_370_764_800_000_i64, 50),
        format in prop::sample::select(vec![
            "dd/MM/yyyy HH:mm:ss.SSSXXX",
            "yyyyMMddHHmmssSSS Z",
            "EEEE d MMMM yyyy G h:m:s.SSSSSS a z",
            "YYYY w E k m s SSS XX",
        ]),
        locale in prop::sample::select(vec!["en", "de", "ru", "ja", "tr", "vi"]),
        zone in prop::sample::select(vec!["UTC", "Europe/Berlin", "America/Sao_Paulo", "+05:45"]),
    ) {
        let plain = |it: &i64| DateTime::from_timestamp_millis(*it).unwrap().naive_utc().to_string();
        let times = Vec::from_iter(millis.iter().map(plain));
        let mask = Mask::new(format).locale(locale).zone(zone);
        let back = block_on(0, async {
            let values = Vec::from_iter(times.iter().map(String::as_str));
            let texts = write(Type::Timestamp, mask.clone(), &values).await;
            read(Type::Timestamp.with_mask(mask), &Vec::from_iter(texts.iter().map(String::as_str))).await
        });
        prop_assert_eq!(back, Vec::from_iter(times.into_iter().map(Some)));
    }
}

#[tokio::test]
async fn a_tolerant_mask_takes_loose_spellings_of_days_that_exist() {
    let mask = || Mask::new("dd/MM/yyyy").tolerant();
    for (mask, text, expected) in [
        (mask(), "31/01/2026 or so", Some("2026-01-31 00:00:00")),
        (mask(), "31/01/26", Some("0026-01-31 00:00:00")),
        (mask(), "31/02/2026", None),
        (mask(), "2026-01-31 10:00:00", None),
        (mask().or_iso(), "2026-01-31 10:00:00.123456789", Some("2026-01-31 10:00:00.123456")),
    ] {
        assert_eq!(timestamp(mask, text).await.as_deref(), expected, "{text}");
    }
}
