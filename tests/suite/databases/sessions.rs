//! What a run waits for in a server's other sessions, and what it leaves running in its own.

use futures::{StreamExt, TryStreamExt};
use samovar::job::entries::Statements;
use samovar::{CancellationToken, ErrorKind, Job};

use super::transactions::started;
use super::{Database, Kind};

on_the_servers!(
    polling_waits_for_a_row_that_is_committed_late,
    polling_does_not_wait_for_the_runs_own_changes,
    a_cancelled_entry_stops_its_statement,
);

#[cfg(all(feature = "odbc", feature = "postgres"))]
on_every_database!(@tests servers_odbc, Odbc, [ignore = "needs PostgreSQL and its ODBC driver"], a_cancelled_entry_stops_its_statement);

/// SQL that takes a lock which only this test uses, and SQL that gives 1 while that is held.
async fn flag(db: &Database, number: &str) -> (String, impl Fn(u32) -> String) {
    let name = db
        .rows(db.pick(["", "SELECT current_schema()::text", "SELECT database()"]))
        .await
        .remove(0);
    let is_postgres = db.kind != Kind::MariaDb;
    let take = match is_postgres {
        true => format!("pg_try_advisory_lock(hashtext('{name}') & 2147483647, {number})"),
        false => format!("get_lock(concat('{name}', {number}), 0) >= 0"),
    };
    (take, move |number| match is_postgres {
        true => format!(
            "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = {number} \
             AND classid = (hashtext('{name}') & 2147483647)::oid"
        ),
        false => format!("SELECT count(is_used_lock('{name}{number}'))"),
    })
}

async fn until(db: &Database, query: &str, value: &str) {
    while db.rows(query).await != [value] {}
}

async fn polling_waits_for_a_row_that_is_committed_late(db: &Database) {
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY)", "CREATE TABLE u (n int)"]).await;
    let (take, is_taken) = flag(db, "n").await;
    // With the second, the query runs on the connection that the run writes with.
    let more = ["", "execute_sql: { $db, when: each_row, sql: DELETE FROM u }"];
    for (first, more) in [10, 20].into_iter().zip(more) {
        let insert = async |n| db.execute(&[&format!("INSERT INTO t VALUES ({n})")]).await;
        let hold = async |n| {
            let steps = format!(
                " [generate: {{}}, throttle: 100, filter: n = 1, compute: {{ n: '{n}' }},
                   write_table: {{ $db, table: t }}]"
            );
            started(db.load(&steps).batch_size(1)).await
        };
        let query = format!("SELECT n FROM t WHERE n >= {first} AND ({take} OR n > 0)");
        let poll = db.load(&format!(
            r#" [read_table: {{ $db, query: "{query}", keys: [n], poll_every: 5ms }}, {more}]"#
        ));
        let mut rows = None;
        // The first poll, and a later one.
        for late in [first, first + 2] {
            let holder = hold(late).await;
            insert(late + 1).await;
            if rows.is_none() {
                rows = Some(Box::pin(poll.stream::<i64>().await.unwrap()));
            }
            until(db, &is_taken(late + 1), "1").await;
            holder.safe_stop();
            holder.wait_until_finished().await.unwrap();
            let rows = rows.as_mut().unwrap();
            assert_eq!(rows.try_next().await.unwrap(), Some(late.into()));
            assert_eq!(rows.try_next().await.unwrap(), Some(i64::from(late) + 1));
        }
    }
}

async fn polling_does_not_wait_for_the_runs_own_changes(db: &Database) {
    let changes = [
        "write_table: { $db, table: t, action: delete, keys: [n] }",
        "execute_sql: { $db, when: each_row, sql: 'DELETE FROM t WHERE n = ?', parameters: [n] }",
    ];
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY)"]).await;
    for (first, change) in [10, 20].into_iter().zip(changes) {
        let query = format!("SELECT n FROM t WHERE n >= {first}");
        let poll = db.load(&format!(
            " [read_table: {{ $db, query: {query}, keys: [n], poll_every: 5ms }}, {change}]"
        ));
        let mut rows = Box::pin(poll.stream::<i64>().await.unwrap());
        for n in first..first + 3 {
            db.execute(&[&format!("INSERT INTO t VALUES ({n})")]).await;
            assert_eq!(rows.next().await.unwrap().unwrap(), n);
        }
    }
}

async fn a_cancelled_entry_stops_its_statement(db: &Database) {
    db.numbers(100).await;
    let (take, is_taken) = flag(db, db.pick(["", "least(a.n, 1)::int", "least(a.n, 1)"])).await;
    let endless = format!(
        "INSERT INTO numbers SELECT -count(*) FROM numbers a, numbers b, numbers c, numbers d, \
         numbers e, numbers f WHERE {take} AND a.n + b.n + c.n + d.n + e.n + f.n > 0"
    );
    let cancel = CancellationToken::new();
    let job = Job::new("job").entry("sql", Statements::new(&db.url).sql(endless));
    let job = job.cancelled_by(cancel.clone());
    let (ended, ()) = tokio::join!(job.run(), async {
        until(db, &is_taken(1), "1").await;
        cancel.cancel();
    });
    assert_eq!(ended.unwrap_err().kind(), ErrorKind::Cancelled);
    until(db, &is_taken(1), "0").await;
    assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["100"]);
}
