"""Write the seeded input files of the side-by-side benchmark."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

STATUSES = ["shipped", "delivered", "pending", "cancelled", "returned"]
COUNTRIES = "US DE FR GB CN JP BR IN CA AU ES IT NL SE PL MX KR CH AT BE".split()
CATEGORIES = (
    "books garden toys électronique kitchen sports music 家具 beauty tools "
    "office-supplies groceries automotive jewellery pet-care"
).split()
NOTES = [
    None,
    "leave at the door",
    "gift, no invoice please",
    'ring twice and ask for "the desk"',
    "second floor\nleft-hand side",
]
PAGES = ["/", "/search", "/cart", "/checkout", "/product/detail", "/account/orders"]
YEAR_START_MS = 1_767_225_600_000
CUSTOMERS = 200_000


def pick(
    rng: np.random.Generator,
    values: Sequence[str | None],
    n: int,
    weights: Sequence[float] | None = None,
) -> pl.Series:
    return pl.Series(values).gather(rng.choice(len(values), n, p=weights))


def orders(rng: np.random.Generator, n: int) -> pl.DataFrame:
    seconds = rng.integers(0, 365 * 86_400, n)
    return pl.DataFrame(
        {
            "order_id": np.arange(1, n + 1),
            # About 2% of the orders name a customer that does not exist.
            "customer_id": rng.integers(1, int(CUSTOMERS * 1.02), n),
            "ordered_at": pl.Series(YEAR_START_MS + seconds * 1000).cast(pl.Datetime("ms")),
            "status": pick(rng, STATUSES, n, [0.35, 0.35, 0.1, 0.15, 0.05]),
            "country": pick(rng, COUNTRIES, n),
            "category": pick(rng, CATEGORIES, n),
            "quantity": rng.integers(1, 20, n),
            "unit_price": rng.integers(99, 99_999, n) / 100,
            "discount": pl.Series(
                np.where(rng.random(n) < 0.3, np.nan, rng.integers(0, 40, n) / 100)
            ).fill_nan(None),
            "note": pick(rng, NOTES, n, [0.6, 0.3, 0.08, 0.019, 0.001]),
        }
    )


def customers(rng: np.random.Generator) -> pl.DataFrame:
    ids = pl.Series(np.arange(1, CUSTOMERS + 1))
    return pl.DataFrame(
        {
            "customer_id": ids,
            "name": "Customer " + ids.cast(pl.String),
            "segment": pick(rng, ["consumer", "corporate", "public"], CUSTOMERS),
        }
    )


def events(rng: np.random.Generator, n: int) -> pl.DataFrame:
    """Click events, 1,000 a second of event time, up to two seconds out of order."""
    return pl.DataFrame(
        {
            "ts": YEAR_START_MS + 2000 + np.arange(n) - rng.integers(0, 2000, n),
            "user_id": rng.integers(1, 5000, n),
            "page": pick(rng, PAGES, n),
            "country": pick(rng, COUNTRIES, n),
            "bytes": rng.integers(200, 90_000, n),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--one-line", action="store_true", help="no line ends inside quotes")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(args.seed)
    rows = orders(rng, args.rows)
    if args.one_line:
        rows = rows.with_columns(pl.col("note").str.replace("\n", " "))
    rows.write_csv(
        args.folder / "orders.csv", datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2
    )
    customers(rng).write_csv(args.folder / "customers.csv")
    events(rng, args.rows).write_ndjson(args.folder / "events.jsonl")


if __name__ == "__main__":
    main()
