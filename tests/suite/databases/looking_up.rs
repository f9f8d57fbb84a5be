//! `lookup_table` and `join_query`.

use super::Database;
use crate::engine::support::{assert_mentions, failure, rows, table};

on_every_database!(
    a_lookup_gives_one_row_for_each,
    a_cache_saves_queries_and_changes_nothing,
    a_join_gives_a_row_for_each_match,
    a_lookup_sees_what_the_run_has_written,
    many_keys_are_looked_up_at_once,
);

async fn prices(db: &Database) {
    db.execute(&[
        "CREATE TABLE prices (sku int, day date, price decimal(5, 2))",
        "INSERT INTO prices VALUES (1, '2026-01-01', 1.5), (3, '2026-01-01', 3), (3, '2026-02-01', 4), (3, NULL, 5)",
    ])
    .await;
}

async fn a_lookup_gives_one_row_for_each(db: &Database) {
    prices(db).await;
    let lookup = |options| {
        db.load(&format!(
            " [rows: [{{ id: 3 }}, {{ id: 2 }}, {{ id: ~ }}, {{ id: 1 }}, {{ id: 3 }}], \
             lookup_table: {{ $db, table: prices, keys: {{ id: sku }}, {options} }}]"
        ))
    };
    let latest = lookup("order_by: [day desc], fields: { price: id }");
    assert_eq!(table(&latest).await, ["id,id_right", "3,4.00", "2,", ",", "1,1.50", "3,4.00"]);
    assert_mentions(&failure(&lookup("")).await, "in the row (id = 3): more than one row");
}

async fn a_cache_saves_queries_and_changes_nothing(db: &Database) {
    db.numbers(400).await;
    for cache in [0, 50, 1000] {
        let join = db.load(&format!(
            "
            - generate: 9000
            - compute: {{ k: n % 500 }}
            - name: join
              join_query: {{ $db, query: 'SELECT n AS found FROM numbers WHERE n = ?', parameters: [k], cache: {cache} }}
            - select: [n, found]"
        ));
        let join = join.batch_size(100);
        let expected = (1..=9000).map(|n| (n, n % 500)).filter(|it| (1..=400).contains(&it.1));
        assert_eq!(rows::<(i64, i64)>(&join).await, Vec::from_iter(expected));
        if cache == 1000 {
            assert_eq!(join.run().await.unwrap().counters("join").input, 400);
        }
    }
}

async fn a_join_gives_a_row_for_each_match(db: &Database) {
    prices(db).await;
    for cache in [0, 10] {
        let join = |kind| {
            db.load(&format!(
                " [generate: 4, join_query: {{ $db, type: {kind}, cache: {cache}, parameters: [n], \
                 query: \"SELECT price FROM prices WHERE sku = ? AND '?' <> '' ORDER BY price\" }}]"
            ))
        };
        assert_eq!(
            table(&join("inner")).await,
            ["n,price", "1,1.50", "3,3.00", "3,4.00", "3,5.00"]
        );
        assert_eq!(
            table(&join("left")).await[1..],
            ["1,1.50", "2,", "3,3.00", "3,4.00", "3,5.00", "4,"]
        );
    }
}

async fn a_lookup_sees_what_the_run_has_written(db: &Database) {
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY, v int DEFAULT 7)"]).await;
    let load = db.load(" [generate: 2, write_table: { $db, table: t }, lookup_table: { $db, table: t, keys: [n] }]");
    assert_eq!(table(&load).await, ["n,v", "1,7", "2,7"]);
}

async fn many_keys_are_looked_up_at_once(db: &Database) {
    db.run(" [generate: 150, filter: n % 3 > 0, compute: { v: -n }, write_table: { $db, table: t, create: true, keys: [n] }]").await;
    let lookup = db.load(" [generate: 203, lookup_table: { $db, table: t, keys: [n] }]");
    let expected = (1..=203).map(|n| (n, (n % 3 > 0 && n <= 150).then_some(-n)));
    assert_eq!(rows::<(i64, Option<i64>)>(&lookup).await, Vec::from_iter(expected));
}
