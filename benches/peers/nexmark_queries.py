"""The Nexmark tables and queries in Flink's SQL. benches/nexmark has them as samovar's files."""

EVENT_TIME = (
    "date_time BIGINT, extra STRING, ts AS CAST(TO_TIMESTAMP_LTZ(date_time, 3) AS TIMESTAMP(3)),"
    " WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"
)

TABLES = {
    "person": "id BIGINT, name STRING, email_address STRING, credit_card STRING, city STRING,"
    f" state STRING, {EVENT_TIME}",
    "auction": "id BIGINT, item_name STRING, description STRING, initial_bid BIGINT,"
    f" reserve BIGINT, expires BIGINT, seller BIGINT, category BIGINT, {EVENT_TIME}",
    "bid": f"auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, {EVENT_TIME}",
    "side": "`key` BIGINT, `value` STRING",
}


def windowed(table: str, kind: str = "TUMBLE", every: str = "") -> str:
    return f"TABLE({kind}(TABLE {table}, DESCRIPTOR(ts), {every} INTERVAL '10' SECOND))"


WINDOW = "window_start, window_end"
SAME_WINDOW = "a.window_start = b.window_start AND a.window_end = b.window_end"
BIDS_BY_AUCTION = f"""
    SELECT auction, count(*) AS num, {WINDOW}
    FROM {windowed("bid", "HOP", "INTERVAL '2' SECOND,")} GROUP BY auction, {WINDOW}"""
SESSION = "(ts, INTERVAL '10' SECOND)"
HOUR = "HOUR(TO_TIMESTAMP_LTZ(date_time, 3))"

QUERIES = {
    "q0": "SELECT auction, bidder, price, date_time, extra FROM bid",
    "q1": "SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid",
    "q2": "SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0",
    "q3": """
        SELECT name, city, state, auction.id FROM auction JOIN person ON seller = person.id
        WHERE category = 10 AND state IN ('or', 'id', 'ca')""",
    "q5": f"""
        SELECT auction, num FROM ({BIDS_BY_AUCTION}) a
        JOIN (SELECT max(num) AS most, {WINDOW} FROM ({BIDS_BY_AUCTION}) GROUP BY {WINDOW}) b
        ON {SAME_WINDOW} AND num >= most""",
    "q7": f"""
        SELECT auction, price, bidder, date_time, extra FROM bid
        JOIN (SELECT max(price) AS highest, window_end FROM {windowed("bid")} GROUP BY {WINDOW})
        ON price = highest AND ts BETWEEN window_end - INTERVAL '10' SECOND AND window_end""",
    "q8": f"""
        SELECT id, name, a.window_start
        FROM (SELECT id, name, {WINDOW} FROM {windowed("person")} GROUP BY id, name, {WINDOW}) a
        JOIN (SELECT seller, {WINDOW} FROM {windowed("auction")} GROUP BY seller, {WINDOW}) b
        ON id = seller AND {SAME_WINDOW}""",
    "q11": f"""
        SELECT bidder, count(*) AS bids, SESSION_START{SESSION} AS starttime,
               SESSION_END{SESSION} AS endtime
        FROM bid GROUP BY bidder, SESSION{SESSION}""",
    "q13": """
        SELECT auction, bidder, price, date_time, `value`
        FROM bid JOIN side ON MOD(auction, 10000) = `key`""",
    "q14": f"""
        SELECT auction, bidder, 0.908 * price AS price,
               CASE WHEN {HOUR} BETWEEN 8 AND 18 THEN 'dayTime'
                    WHEN {HOUR} <= 6 OR {HOUR} >= 20 THEN 'nightTime'
                    ELSE 'otherTime' END AS time_of_day,
               date_time, extra,
               CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters
        FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000""",
    "q21": """
        SELECT * FROM (
            SELECT auction, bidder, price, channel,
                   CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1'
                        WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
                        ELSE REGEXP_EXTRACT(url, '(?:&|^)channel_id=([^&]*)', 1) END AS channel_id
            FROM bid)
        WHERE channel_id IS NOT NULL""",
    "q22": """
        SELECT auction, bidder, price, channel, SPLIT_INDEX(url, '/', 3) AS dir1,
               SPLIT_INDEX(url, '/', 4) AS dir2, SPLIT_INDEX(url, '/', 5) AS dir3
        FROM bid""",
}
