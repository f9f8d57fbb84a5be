//! SQL expressions: their values, their failures and their parameters.

use samovar::steps::{Compute, Filter, GroupBy, Log, Select, from_iter};
use samovar::{ErrorKind, Transformation};

use super::support::*;

/// Computes `sql` for one row, in which `n` is 1.
fn computing(sql: &str) -> Transformation {
    numbers(1).step("compute", Compute::new().field("x", sql)).step("x", Select::keep(["x"]))
}

fn sum_of(values: &[i64]) -> Transformation {
    let sum = GroupBy::all().aggregate("sum", "sum(value)");
    Transformation::new("sum").step("values", from_iter(values.to_vec())).step("sum", sum)
}

/// The pairs of an expression and what it gave, where that is not what was expected.
async fn surprises<'a>(cases: &[(&'a str, Option<&str>)]) -> Vec<(&'a str, String)> {
    let mut surprises = Vec::new();
    for &(sql, expected) in cases {
        let result = computing(sql).collect::<Option<String>>().await;
        let result = result.map(|mut values| values.remove(0).unwrap_or("null".into()));
        if result.as_deref().ok() != expected {
            surprises.push((sql, format!("{result:?}")));
        }
    }
    surprises
}

#[tokio::test]
async fn a_number_cannot_make_a_text_of_any_length() {
    for sql in [
        "lpad('a', 9223372036854775807, 'b')",
        "rpad('a', n * 67108865)",
        "repeat('ab', n * 33554433)",
        "repeat(cast(n as string), 2000000000)",
        "repeat('', 9223372036854775807 * n)",
    ] {
        let error = computing(sql).collect::<String>().await.unwrap_err();
        assert!(error.message().contains("more than 64 MiB"), "{sql}: {error}");
    }
    let cases = [
        ("lpad('a', n + 2, 'bc') || rpad('a', 2) || repeat(cast(n as string), 2)", Some("bcaa 11")),
        ("repeat(null, n)", Some("null")),
        ("lpad('a', null)", Some("null")),
        ("repeat('a', -n)", Some("")),
        ("lpad('a', -n, 'b') || rpad('a', -n)", Some("")),
        ("lpad('a', -1, cast(n as string))", Some("")),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn expressions_have_their_sql_values() {
    let cases = [
        ("7 / (n + 1)", "3"),
        ("n / 2.0", "0.5"),
        ("-7 % (n + 2)", "-1"),
        ("n + null", "null"),
        ("coalesce(nullif(n, 1), 5)", "5"),
        ("n in (2, null)", "null"),
        ("n between 0 and 1", "true"),
        ("case when n = 1 then 'one' else cast(1 / (n - 1) as text) end", "one"),
        ("upper(substr('samovar', n, 3))", "SAM"),
        ("'abc' like 'a%'", "true"),
        ("cast(12 as decimal(4, 0)) * cast(12 as decimal(4, 0))", "144"),
        ("cast(n as decimal(9, 2)) * 1.1", "1.100"),
        ("date '2024-02-28' + interval '1 day'", "2024-02-29"),
        ("extract(year from timestamp '9999-12-31 23:59:59')", "9999"),
        ("try_cast('x' as integer)", "null"),
        ("N + 1", "2"),
        ("-n << 63", "-9223372036854775808"),
        ("(length('abcd') >> length('a')) + length('a')", "3"),
        ("n << null", "null"),
        ("(n + 5) xor -3", "-5"),
        ("-9223372036854775808", "-9223372036854775808"),
        ("to_unixtime(now()) - to_unixtime(now())", "0"),
    ];
    assert_eq!(surprises(&cases.map(|(sql, value)| (sql, Some(value)))).await, []);
}

#[tokio::test]
async fn concatenation_comes_between_arithmetic_and_comparisons() {
    let cases = [
        ("'a' || n + 1", "a2"),
        ("n + 1 || 'a' || 2 * 3", "2a6"),
        ("'a' || n = 'a' || '1'", "true"),
        ("'ab' like 'a' || '%' and 'a' || n in ('a1')", "true"),
        ("position('b' || 'c' in 'a' || 'bc')", "2"),
    ];
    assert_eq!(surprises(&cases.map(|(sql, value)| (sql, Some(value)))).await, []);
}

#[tokio::test]
async fn a_long_literal_keeps_its_digits_beside_a_decimal() {
    let large = "cast('12345678901234567890.12' as decimal(30, 2))";
    let cases = [
        (&*format!("{large} - 12345678901234567890.11"), Some("0.01")),
        (&format!("-12345678901234567890.11 + {large}"), Some("0.01")),
        (&format!("{large} in (1.5, 12345678901234567890.13)"), Some("false")),
        (&format!("{large} between 1.5 and 12345678901234567890.11"), Some("false")),
        ("cast(-12345678901234567890.12 as decimal(30, 2))", Some("-12345678901234567890.12")),
        ("cast(9007199254740993.0 as bigint)", Some("9007199254740993")),
        ("cast(1.00000000000000000001 as decimal(10, 2))", None),
        ("n * 3.14159265358979323846", Some("3.141592653589793")),
        ("round(-3.14159265358979323846, 2)", Some("-3.14")),
        ("1e400", None),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn a_quotient_of_decimals_is_rounded_once() {
    let cases = [
        ("cast(n * 2 as decimal(9, 2)) / 3", Some("0.666667")),
        ("cast(n * -2 as decimal(38, 2)) / 3", Some("-0.666667")),
        ("cast(n as decimal(9, 2)) / 3", Some("0.333333")),
        ("n / cast(32 as decimal(2, 0))", Some("0.0313")),
        ("n / cast(-32 as decimal(2, 0))", Some("-0.0313")),
        ("cast(n as decimal(38, 36)) / 4 = 0.25", Some("true")),
        ("cast(n as decimal(9, 2)) / null", Some("null")),
        ("cast(n as decimal(9, 2)) / (n - 1)", None),
        // 1 / 201 is 0.004975…, which is 0.0050 to four decimals.
        ("round(cast(n as decimal(9, 0)) / 201, 2)", Some("0.00")),
        ("round(cast(n as decimal(9, 0)) / 201, 4)", Some("0.0050")),
        ("round(cast(n as decimal(9, 0)) / 201 * 100, 0)", Some("0")),
        ("round(cast(n * 2 as decimal(9, 0)) / 3 * 100, 2)", Some("66.67")),
        ("floor(cast(n * 99999 as decimal(9, 0)) / 100000) = 0", Some("true")),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn an_average_of_decimals_is_rounded_once() {
    for kind in ["decimal(9, 0)", "decimal(38, 0)"] {
        let values = Compute::new()
            .field("most", format!("cast(least(n % 3, 1) as {kind})"))
            .field("one", format!("cast(1 / n as {kind})"));
        let averages = GroupBy::all()
            .aggregate("most", "avg(most)")
            .aggregate("one", "avg(one)")
            .aggregate("short", "round(avg(one), 2)")
            .aggregate("none", "avg(one) filter (where n = 0)");
        let averages = numbers(201).step("values", values).step("averages", averages);
        assert_eq!(table(&averages.batch_size(7)).await[1], "0.6667,0.0050,0.00,");
    }
    let average = GroupBy::all().aggregate("x", "avg(cast(n as decimal(9, 2)))");
    assert_eq!(table(&numbers(0).step("average", average)).await, ["x", ""]);
}

#[tokio::test]
async fn an_average_of_distinct_decimals_is_rounded() {
    for kind in ["decimal(9, 0)", "decimal(38, 0)"] {
        let value = format!("cast(case when n < 3 then n * n else 0 end as {kind})");
        let averages = GroupBy::all()
            .aggregate("some", format!("avg(distinct {value})"))
            .aggregate("none", format!("avg(distinct {value}) filter (where n = 0)"));
        assert_eq!(table(&numbers(9).step("averages", averages)).await[1], "1.6667,");
    }
}

#[tokio::test]
async fn an_expression_may_nest_almost_to_the_limit() {
    let nested = |before: &str, inner: &str, after: &str| {
        format!("{}{inner}{}", before.repeat(190), after.repeat(190))
    };
    let cases = [
        (nested("abs(", "n", ")"), "1"),
        (nested("not ", "(n = 1)", ""), "true"),
        (nested("(", "n", ")"), "1"),
        (nested("", "n", " + n"), "191"),
        (nested("cast(", "n", " as string)"), "1"),
        (nested("case when n = 0 then 0 else ", "n", " end"), "1"),
    ];
    let cases = Vec::from_iter(cases.iter().map(|(sql, value)| (sql.as_str(), Some(*value))));
    assert_eq!(surprises(&cases).await, []);
    for sql in [nested("abs(", "sum(n)", ")"), format!("sum({})", nested("abs(", "n", ")"))] {
        assert_eq!(
            table(&numbers(2).step("sum", GroupBy::all().aggregate("x", sql))).await[1],
            "3"
        );
    }
}

#[tokio::test]
async fn a_median_of_decimals_can_lie_between_two() {
    let middle = GroupBy::all()
        .aggregate("median", "median(cast(n as decimal(9, 0)))")
        .aggregate("quarter", "percentile_cont(cast(n as decimal(9, 0)), 0.25) * 2 = 3.5");
    assert_eq!(table(&numbers(4).step("middle", middle)).await[1], "2.5000,true");
}

#[tokio::test]
async fn a_date_plus_hours_is_a_timestamp() {
    let cases = [
        ("date '2026-01-31' + interval '25 hours'", "2026-02-01T01:00:00"),
        ("interval '1 day 1 minute' + date '2026-01-31'", "2026-02-01T00:01:00"),
        ("date '9999-12-31' - interval '1 second'", "9999-12-30T23:59:59"),
        ("date '2026-01-31' + interval '1 month'", "2026-02-28"),
    ];
    assert_eq!(surprises(&cases.map(|(sql, value)| (sql, Some(value)))).await, []);
}

#[tokio::test]
async fn text_functions_give_what_java_gives() {
    let cases = [
        (r"java_matches('é', '\w')", Some("false")),
        (r"java_matches('é', '(?i)É') or java_matches('b', '[a-c&&[^b]]')", Some("false")),
        (r"java_find('a' || chr(13) || chr(10), 'a$')", Some("true")),
        (r"java_matches('aaa', 'a++a')", Some("false")),
        (r"java_group('x abab', '(?<=\s)(?<pair>\Qab\E)\k<pair>', n)", Some("ab")),
        (r"java_replace_all('abc', '.*', 'x')", Some("xx")),
        (r"java_replace_first('abab', '(a)(b)', '$21\$')", Some("b1$ab")),
        (r"java_replace_all('a', 'a', '$' || n)", None),
        (r"java_split_part('a1b22', '\d+', n + 1)", Some("b")),
        (r"java_split_part('a1b22', '\d+', 3)", Some("null")),
        (r"java_find('a', '\G' || n)", None),
        (r"java_find('a', repeat('(', 1000 * n))", None),
        ("osa_distance('ab', 'bda') - damerau_levenshtein('ab', 'bda')", Some("1")),
        ("round(kettle_jaro_winkler('MARTHA', 'marhta'), 3)", Some("0.961")),
        ("pair_similarity('France', 'french')", Some("0.4")),
        (
            "soundex('Müller') || metaphone('Thömas') || double_metaphone('Façade')",
            Some("M4600MSFST"),
        ),
        ("encode(sha1('abc'), 'hex')", Some("a9993e364706816aba3e25717850c26c9cd0d89d")),
        ("crc32('123456789') || ' ' || adler32('Wikipedia')", Some("3421780262 300286872")),
        ("kettle_digest_hex(decode('41eda08042eda043', 'hex'))", Some("41FD42FD43")),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn arguments_can_be_named_and_left_out() {
    let cases = [
        ("parse_number('1.234,5', grouping => '.', decimal => ',')", Some("1234.5")),
        ("parse_decimal(scale => 1, format => '0', value => n || '.5')", Some("1.5")),
        ("round_by(null, 1, 'up')", Some("null")),
        ("round_by(n, 1, mode => 'up')", None),
        ("round_by(n, 1, 'up', digits => 2)", None),
        ("round_by(n, 1, 'up', 2)", None),
        ("round_by(n, 1)", None),
        ("round_by('1', 1, 'up')", None),
        ("add_time(now(), 1, 'da' || n)", None),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn digits_are_dropped_only_by_the_rule_that_is_named() {
    let cases = [
        ("round_by(n * 1.005, 2, 'half_up')", Some("1.01")),
        ("round_by(n * 1.005, 2, 'half_even')", Some("1.0")),
        ("round_by(n * -2.5, 0, 'half_ceiling')", Some("-2.0")),
        ("round_by(n * -0.01, 1, 'ceiling')", Some("0.0")),
        ("round_by(n * 1e-300, 2, 'up')", Some("0.01")),
        ("round_by(n * 1e300, 2, 'up') = 1e300", Some("true")),
        ("round_by(n * 250, -2, 'half_down')", Some("200")),
        ("round_by(9223372036854775807, -n, 'up')", None),
        ("round_by(cast('-1.21' as decimal(3, 2)), n, 'floor')", Some("-1.30")),
        ("decimal_divide(2, n + 2, 4)", Some("0.6667")),
        ("decimal_divide(1, n - 1, 4)", None),
        ("decimal_multiply(n * 0.25, 0.5, 2)", Some("0.12")),
        ("to_decimal(n * 1e30, 10)", None),
        ("java_round(n * 1e19)", None),
        ("add_time(date '2024-01-31', n, 'month')", Some("2024-02-29T00:00:00")),
        ("add_time(date '9999-12-31', n, 'day')", None),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn a_cast_means_by_a_type_what_a_field_does() {
    let cases = [
        ("cast('3000000000' as integer)", "3000000000"),
        ("try_cast(n * 3000000000 as int)", "3000000000"),
        ("'100000'::integer * '100000'::integer", "10000000000"),
        ("cast('0.1' as number)", "0.1"),
        ("cast('0.1' as float)", "0.1"),
        ("cast(n as string)", "1"),
        ("cast('2024-02-29' as date)", "2024-02-29"),
    ];
    assert_eq!(surprises(&cases.map(|(sql, value)| (sql, Some(value)))).await, []);
}

#[tokio::test]
async fn a_cast_is_exact_or_fails() {
    let cases = [
        ("cast(2.5 as bigint)", None),
        ("cast(n * 2.5 as smallint)", None),
        ("cast(n * 2.555 as decimal(10, 2))", None),
        ("cast(cast('2.555' as decimal(10, 3)) as decimal(10, 2))", None),
        ("cast(cast('2.5' as decimal(10, 1)) as bigint)", None),
        ("cast(case when n = 2 then 1 else 2.5 end as bigint)", None),
        ("cast(timestamp '2026-01-31 10:00:00' as date)", Some("2026-01-31")),
        ("cast(n + 1 as boolean)", None),
        ("try_cast(n * 2.5 as bigint)", Some("null")),
        ("cast(n * 2.0 as bigint)", Some("2")),
        ("cast(n as boolean)", Some("true")),
        ("cast(round(n * 2.5) as bigint)", Some("3")),
        ("cast(trunc(n * -0.5) as bigint)", Some("0")),
        ("cast(round(n * 2.556, 2) as decimal(10, 2))", Some("2.56")),
        ("cast(trunc(n * 2.556, 2) as decimal(10, 2))", Some("2.55")),
        ("cast(round(cast('2.555' as decimal(10, 3)), 2) as decimal(10, 2))", Some("2.56")),
        ("cast(date_trunc('day', timestamp '2026-01-31 10:00:00') as date)", Some("2026-01-31")),
        ("to_date(timestamp '2026-01-31 10:00:00')", Some("2026-01-31")),
        ("cast(n as decimal(9, 2)) + n / 3.0 > 1", Some("true")),
    ];
    assert_eq!(surprises(&cases).await, []);
}

#[tokio::test]
async fn a_failure_around_an_aggregate_names_no_internal_field() {
    let ratio = GroupBy::all().aggregate("x", "sum(n) / (count(*) - 1)");
    let error = failure(&numbers(1).step("ratio", ratio)).await;
    assert!(error.message().starts_with("`sum(n) / (count(*) - 1)` failed: "), "{error}");
}

#[tokio::test]
async fn a_percentile_refuses_a_distinct_that_it_would_ignore() {
    let middle = GroupBy::all().aggregate("x", "percentile_disc(distinct least(n, 3), 0.5)");
    assert_mentions(&failure(&numbers(9).step("middle", middle)).await, "DISTINCT");
}

#[tokio::test]
async fn integer_overflow_is_an_error() {
    let cases = [
        "9223372036854775807 + n",
        "9223372036854775807 + 1",
        "-9223372036854775807 - 2 * n",
        "4611686018427387904 * (n + 1)",
        "-(-9223372036854775807 - n)",
        "abs(-9223372036854775807 - n)",
        "(-9223372036854775807 - n) / -1",
        "coalesce(9223372036854775807 + n, 0)",
        "case when n = 1 then 9223372036854775807 + n end",
        "cast(n * 1e19 as bigint)",
        "9223372036854775808",
        "n / 0",
        "1 << 64",
        "n << 63",
        "n << -1",
        "n >> 64",
    ];
    assert_eq!(surprises(&cases.map(|sql| (sql, None))).await, []);
}

#[tokio::test]
async fn a_sum_fails_only_if_its_result_overflows() {
    assert_eq!(rows::<i64>(&sum_of(&[i64::MAX, 5, -6])).await, [i64::MAX - 1]);
    for values in [[i64::MAX, 1], [i64::MIN, -1]] {
        let error = failure(&sum_of(&values).batch_size(1)).await;
        assert_eq!((error.step(), error.field()), (Some("sum"), Some("sum")));
        assert_eq!(error.message(), "`sum(value)` failed: the sum overflows an integer");
    }
}

#[tokio::test]
async fn only_the_failing_rows_go_to_the_error_hop() {
    const SQL: &str = "(9223372036854775800 + n % 10)";
    let of = |transformation: Transformation| {
        let rejects = transformation.step("rejects", Log::new()).from(["step.errors"]);
        rejects.step("n", Select::keep(["n"]))
    };
    for rejected in [
        of(numbers(20).step("step", Compute::new().field("x", SQL))),
        of(numbers(20).step("step", Filter::new(format!("{SQL} > 0")))),
        of(numbers(20).step("step", GroupBy::all().aggregate("x", format!("max({SQL})")))),
    ] {
        assert_eq!(rows::<i64>(&rejected).await, [8, 9, 18, 19]);
    }
}

#[tokio::test]
async fn a_guard_protects_its_rows_whatever_the_batch_size() {
    let guards = [
        "n % 5 <> 0 and 4 / (n % 5) > 2",
        "not (n % 5 = 0 or 4 / (n % 5) <= 2)",
        "nullif(n, 2) % 5 <> 0 and 4 / (n % 5) > 2",
        "n % 5 <> 0 and cast(replace(cast(n % 5 as text), '0', 'x') as integer) = 1",
    ];
    for (guarded, batch_size) in guards.into_iter().flat_map(|it| [(it, 1), (it, 4), (it, 100)]) {
        let source = numbers(12).batch_size(batch_size);
        let kept = source.clone().step("kept", Filter::new(guarded));
        assert_eq!(rows::<i64>(&kept).await, [1, 6, 11]);

        let totals = GroupBy::all()
            .aggregate("count", format!("count(*) filter (where {guarded})"))
            .aggregate("sum", format!("sum(case when {guarded} then n end) filter (where n > 1)"));
        assert_eq!(rows::<(i64, i64)>(&source.step("totals", totals)).await, [(3, 17)]);
    }
}

#[tokio::test]
async fn a_constant_that_fails_is_harmless_in_a_branch_that_is_not_taken() {
    let share = computing("case when ${parts} = 0 then 0 else 100 / ${parts} end");
    assert_eq!(rows::<i64>(&share.set_var("parts", 0)).await, [0]);
    assert_mentions(&failure(&computing("case when n = 1 then 1 / 0 end")).await, "zero");
}

#[tokio::test]
async fn a_parameter_is_a_value_and_never_part_of_the_expression() {
    for (sql, value, expected) in [
        ("${p}", "n + 1", "n + 1"),
        ("${p}", "007", "007"),
        ("${p} * 2", "21", "42"),
        ("n-${p}", "-1", "2"),
        ("n + ${p}", "0.5", "1.5"),
        ("'Dear ${p}'", "O'Brien", "Dear O'Brien"),
        ("'a' = ${p}", "b' or 'a' = 'a", "false"),
        ("'a' = '${p}'", "b' or 'a' = 'a", "false"),
        ("${p}", "${p}", "${p}"),
        ("date '2024-03-01' > ${p}", "2024-02-29", "true"),
    ] {
        assert_eq!(table(&computing(sql).set_var("p", value)).await[1], expected, "{sql}");
    }
    let compared = numbers(3).step("kept", Filter::new("n = ${p}")).set_var("p", "1 or true");
    assert_eq!(failure(&compared).await.step(), Some("kept"));
}

#[tokio::test]
async fn mistakes_are_found_before_the_run() {
    for (sql, words) in [
        ("m + 1", "there is no field `m`"),
        ("uper('a')", "did you mean `upper`?"),
        ("n +", "is not a SQL expression"),
        ("[1, 2]", "lists are not supported"),
        ("now() - now()", "the result is a length of time"),
        ("n + 9223372036854775808", "does not fit an integer"),
        ("-9223372036854775809", "does not fit an integer"),
        ("n << 1.5", "both sides of `<<` must be integers"),
        ("n[1]", "subscripts are not supported"),
        ("n ^ 2", "`^` is not supported"),
        ("sum(n)", "`group_by`"),
        ("abs(n) filter (where n > 1)", "takes no FILTER"),
        ("n + :most", "`:most` is not a value"),
        ("${missing}", "there is no parameter `missing`"),
    ] {
        let error = computing(sql).check().await.unwrap_err();
        assert_eq!((error.kind(), error.step()), (ErrorKind::Invalid, Some("compute")));
        assert_mentions(&error, words);
    }
}
