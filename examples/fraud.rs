//! A fraud rule with keyed state and event-time timers. A thief tries a card with a small payment
//! and then makes a large one, so a large payment within a minute of a small one raises an alert.
//!
//! ```sh
//! cargo run --example fraud
//! ```

use std::collections::BTreeMap;
use std::time::Duration;

use samovar::steps::{Keyed, TimeUnit, Watermark, WriteCsv, from_iter, process};
use samovar::{Result, Time, Transformation};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Payment {
    card: String,
    second: i64,
    cents: i64,
}

#[derive(Serialize, Deserialize)]
struct Alert {
    card: String,
    tried_at: String,
    cents: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Card {
    /// Payments may come out of order, so each waits here until the watermark has passed it.
    waiting: BTreeMap<Time, Vec<i64>>,
    /// The last small payment, for a minute.
    tried_at: Option<Time>,
}

const MINUTE: Duration = Duration::from_secs(60);
/// Another payment may still come with the watermark's own time.
const JUST_AFTER: Duration = Duration::from_micros(1);

#[tokio::main]
async fn main() -> Result<()> {
    let rule = process(
        |payment: &Payment| payment.card.clone(),
        |payment, card: &mut Keyed<String, Card, Alert>| {
            let time = Time::from_millis(payment.second * 1000);
            if time < card.watermark() {
                return Err("the payment came too late to be checked".into());
            }
            card.state().waiting.entry(time).or_default().push(payment.cents);
            card.set_timer(time + JUST_AFTER);
            Ok(())
        },
    )
    .on_timer(|timer, card| {
        let now = timer.time - JUST_AFTER;
        card.state().tried_at.take_if(|tried_at| *tried_at + MINUTE <= now);
        for cents in card.state().waiting.remove(&now).unwrap_or_default() {
            if cents < 100 {
                card.state().tried_at = Some(now);
                card.set_timer(timer.time + MINUTE);
            } else if let Some(tried_at) = card.state().tried_at.filter(|_| cents >= 50_000) {
                card.emit(Alert {
                    card: card.key().clone(),
                    tried_at: tried_at.to_string(),
                    cents,
                });
            }
        }
        if card.state().waiting.is_empty() && card.state().tried_at.is_none() {
            card.clear();
        }
        Ok(())
    });

    let payments = [
        ("4012", 0, 50),
        ("5105", 5, 99),
        ("3782", 22, 120_000),
        ("3782", 18, 10),
        ("4012", 30, 89_900),
        ("5105", 95, 64_000),
    ]
    .map(|(card, second, cents)| Payment { card: card.to_owned(), second, cents });

    // Alerts for 3782 and 4012. The large payment of 5105 is more than a minute on.
    Transformation::new("fraud")
        .step("payments", from_iter(payments))
        .step("clock", Watermark::new("second").unit(TimeUnit::Seconds).delay("10s"))
        .step("rule", rule)
        .step("alerts", WriteCsv::new("-"))
        .run()
        .await?;
    Ok(())
}
