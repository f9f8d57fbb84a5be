//! A service that counts page views in windows of event time. Its handlers feed one long run, and
//! each window is published as soon as it closes.
//!
//! ```sh
//! cargo run --example windows
//! ```

use samovar::steps::{Select, TimeUnit, Watermark, Window, channel, for_each};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};
use tokio_stream::StreamExt;

#[derive(Serialize, Deserialize)]
struct View {
    page: String,
    second: i64,
}

#[derive(Serialize, Deserialize)]
struct Minute {
    window_start: i64,
    page: String,
    views: u64,
}

#[tokio::main]
async fn main() -> Result<()> {
    serve(|it| println!("from {} s: {} views of {}", it.window_start, it.views, it.page)).await
}

async fn serve(mut publish: impl FnMut(Minute)) -> Result<()> {
    let (feed, views) = channel::<View>(64);
    let mut minutes = Transformation::new("page views")
        .step("views", views)
        .step("clock", Watermark::new("second").unit(TimeUnit::Seconds).delay("5s"))
        .step("minutes", Window::tumbling("1m").keys(["page"]).aggregate("views", "count(*)"))
        // Without a reader, one late row would end the run.
        .step("late", for_each(|view: View| eprintln!("late: {} at {} s", view.page, view.second)))
        .from(["minutes.late"])
        // The stream has the rows of the last step.
        .step("closed", Select::keep(["window_start", "page", "views"]))
        .from(["minutes"])
        .stream::<Minute>()
        .await?;

    // The view at 70 s closes the first minute, so 58 s is in time and 30 s is not.
    let requests = [("/", 3), ("/cart", 41), ("/", 62), ("/", 58), ("/pay", 70), ("/", 30)];
    let handlers = async move {
        for (page, second) in requests {
            feed.send(View { page: page.to_owned(), second }).await?;
        }
        // At a shutdown, this closes the windows that are still open.
        feed.finish();
        Ok(())
    };
    // Both go on at once, since the feed waits while the stream is not read.
    let publisher = async {
        while let Some(minute) = minutes.try_next().await? {
            publish(minute);
        }
        Ok(())
    };
    tokio::try_join!(handlers, publisher).map(drop)
}

#[tokio::test]
async fn a_late_view_is_not_counted() {
    let mut counts = Vec::new();
    serve(|it| counts.push(format!("{} {} {}", it.window_start, it.page, it.views))).await.unwrap();
    assert_eq!(counts, ["0 / 2", "0 /cart 1", "60 / 1", "60 /pay 1"]);
}
