//! What is written is read back unchanged, by us and by the readers of the two crates.

use std::fs::File;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::ipc::reader::{FileReader, StreamReader};
use futures::TryStreamExt;
use proptest::collection::vec;
use proptest::prelude::*;
use samovar::Transformation;

use super::{Form, array, batch, numbered};
use crate::engine::support::{block_on, seeded};
use crate::files::Folder;

/// `len` values or nulls, drawn from a few or from many.
fn cells<T: Clone + std::fmt::Debug>(
    len: usize,
    value: impl Strategy<Value = T>,
) -> impl Strategy<Value = Vec<Option<T>>> {
    let pool = prop_oneof![Just(1), Just(3), Just(40), Just(len + 1)];
    let value = std::sync::Arc::new(value);
    let pool = pool.prop_flat_map(move |size| vec(value.clone(), size));
    let nulls = prop_oneof![Just(0), Just(30), Just(256)];
    (pool, nulls, vec(any::<(usize, u8)>(), len)).prop_map(|(pool, nulls, picks)| {
        let cell = |(at, luck): (usize, u8)| {
            (i32::from(luck) >= nulls).then(|| pool[at % pool.len()].clone())
        };
        picks.into_iter().map(cell).collect()
    })
}

fn decimals(len: usize, digits: u8) -> impl Strategy<Value = ArrayRef> {
    let most = 10_i128.pow(digits.into()) - 1;
    cells(len, -most..=most).prop_map(move |values| {
        array(Decimal128Array::from(values).with_precision_and_scale(digits, 2).unwrap())
    })
}

fn every_type() -> impl Strategy<Value = RecordBatch> {
    let micros = -62_135_596_800_000_000..253_402_300_800_000_000_i64;
    prop_oneof![0..3_usize, 3..400_usize].prop_flat_map(move |len| {
        let columns = [
            cells(len, "\\PC{0,9}").prop_map(|it| array(StringViewArray::from(it))).boxed(),
            cells(len, any::<i64>()).prop_map(|it| array(Int64Array::from(it))).boxed(),
            cells(len, proptest::num::f64::ANY)
                .prop_map(|it| array(Float64Array::from(it)))
                .boxed(),
            decimals(len, 18).boxed(),
            decimals(len, 38).boxed(),
            cells(len, any::<bool>()).prop_map(|it| array(BooleanArray::from(it))).boxed(),
            cells(len, -719_162..=2_932_896).prop_map(|it| array(Date32Array::from(it))).boxed(),
            cells(len, micros.clone())
                .prop_map(|it| array(TimestampMicrosecondArray::from(it)))
                .boxed(),
            cells(len, vec(any::<u8>(), 0..20))
                .prop_map(|it| array(BinaryViewArray::from_iter(it)))
                .boxed(),
            Just(array(NullArray::new(len))).boxed(),
        ];
        columns.prop_map(|columns| {
            let names = ["s", "i", "n", "d", "wide d", "b", "day", "at", "bytes", "é.null"];
            batch::<10>(std::array::from_fn(|at| (names[at], columns[at].clone())))
        })
    })
}

async fn collect(transformation: &Transformation) -> RecordBatch {
    let (schema, batches) = transformation.batches().await.unwrap();
    concat_batches(&schema, &batches.try_collect::<Vec<_>>().await.unwrap()).unwrap()
}

/// Has the rows written with these options, checks what we read of that, and gives the file.
fn written(rows: &RecordBatch, form: Form, options: &str, batch_size: usize) -> File {
    let (from, to) = (Form::ArrowFile.folder(rows.clone()), Folder::new());
    let path = to.path("in/a");
    let write = format!("{{ write_{}: {{ path: '{}', {options} }} }}", form.step(), path.display());
    block_on(2, async {
        Form::ArrowFile.reading(&from, "", &write).batch_size(batch_size).run().await.unwrap();
        assert_eq!(collect(&form.reading(&to, "", "")).await.columns(), rows.columns());
    });
    File::open(path).unwrap()
}

fn assert_holds(reader: impl RecordBatchReader, rows: &RecordBatch) {
    let schema = reader.schema();
    let read = concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>().unwrap()).unwrap();
    for (ours, theirs) in rows.columns().iter().zip(read.columns()) {
        assert!(!matches!(theirs.data_type(), arrow::datatypes::DataType::Utf8View));
        assert_eq!(&cast(theirs, ours.data_type()).unwrap(), ours);
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn arrow_keeps_every_value(
        rows in every_type(),
        compression in "none|lz4|zstd",
        is_stream: bool,
        batch_size in 1..500_usize,
    ) {
        let options = format!("compression: {compression}, stream: {is_stream}");
        let file = written(&rows, Form::ArrowFile, &options, batch_size);
        match is_stream {
            true => assert_holds(StreamReader::try_new(file, None).unwrap(), &rows),
            false => assert_holds(FileReader::try_new(file, None).unwrap(), &rows),
        }
    }

    #[cfg(feature = "parquet")]
    #[test]
    fn parquet_keeps_every_value_and_bounds_it(
        rows in every_type(),
        compression in "none|snappy|zstd|gzip",
        group_rows in 20..500_usize,
        batch_size in 1..500_usize,
    ) {
        use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
        use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

        let options = format!("compression: {compression}, row_group_rows: {group_rows}");
        let file = written(&rows, Form::Parquet, &options, batch_size);
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let order = reader.metadata().file_metadata().column_order(2);
        assert!(matches!(order, parquet::basic::ColumnOrder::TYPE_DEFINED_ORDER(_)));
        let groups = reader.metadata().row_groups();
        assert_eq!(groups.len(), rows.num_rows().div_ceil(group_rows));
        for (field, column) in rows.schema().fields().iter().zip(rows.columns()).take(9) {
            let (schema, stored) = (reader.schema(), reader.parquet_schema());
            let stated = StatisticsConverter::try_new(field.name(), schema, stored).unwrap();
            for (at, group) in groups.iter().enumerate() {
                let values = column.slice(at * group_rows, group.num_rows() as usize);
                let nulls = stated.row_group_null_counts([group]).unwrap().value(0);
                assert_eq!(nulls, values.null_count() as u64);
                assert_bounds(&values, [stated.row_group_mins([group]), stated.row_group_maxes([group])].map(Result::unwrap));
            }
        }
        assert_holds(reader.build().unwrap(), &rows);
    }
}

#[cfg(feature = "parquet")]
fn assert_bounds(values: &ArrayRef, bounds: [ArrayRef; 2]) {
    use arrow::compute::{SortOptions, sort_limit};
    use arrow::datatypes::Float64Type;

    for (bound, descending) in bounds.iter().zip([false, true]) {
        let order = SortOptions { descending, nulls_first: false };
        let extreme = sort_limit(values, Some(order), Some(1)).unwrap();
        let Some(numbers) = values.as_primitive_opt::<Float64Type>() else {
            assert_eq!(&cast(bound, values.data_type()).unwrap(), &extreme);
            continue;
        };
        let first = |array: &ArrayRef| array.as_primitive::<Float64Type>().iter().next().flatten();
        let has_nan = numbers.iter().flatten().any(f64::is_nan);
        assert_eq!(first(bound), first(&extreme).filter(|_| !has_nan));
    }
}

#[cfg(feature = "parquet")]
#[test]
fn dictionaries_of_every_width_span_pages() {
    let column = |distinct: i64| {
        array(Int64Array::from_iter((0..40_000).map(|n| (n % 11 > 0).then_some(n / 2 % distinct))))
    };
    let distinct = [("a", 2), ("b", 200), ("c", 257), ("d", 5000), ("e", 40_000)];
    let rows = batch(distinct.map(|(name, distinct)| (name, column(distinct))));
    written(&rows, Form::Parquet, "", 5000);
}

/// Too large to be fetched whole, with small pages of either version, and lists.
#[cfg(feature = "parquet")]
#[test]
fn one_large_row_group_is_read_in_order() {
    use arrow::datatypes::Int32Type;
    use parquet::file::properties::{WriterProperties, WriterVersion};

    let plain = numbered(0..20_000, 1000);
    let lists = (0..20_000).map(|n| Some(vec![Some(n); n as usize % 3]));
    let lists = array(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    let rows =
        batch([("n", plain.column(0).clone()), ("text", plain.column(1).clone()), ("l", lists)]);
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let properties = WriterProperties::builder()
            .set_writer_version(version)
            .set_column_encoding("text".into(), parquet::basic::Encoding::PLAIN)
            .set_data_page_row_count_limit(1500);
        let file = super::parquet_file(std::slice::from_ref(&rows), properties);
        assert!(file.len() > 16 << 20);
        let folder = Folder::new().with("in/a", file);
        let read = block_on(3, collect(&Form::Parquet.reading(&folder, "", "")));
        assert!(read.column(0) == plain.column(0));
        assert!(read.column(1).as_string_view().iter().eq(plain.column(1).as_string::<i32>()));
        assert_eq!(read.column(2).as_string_view().value(19_997), "[19997,19997]");
    }
}

#[cfg(feature = "cli")]
#[test]
fn rows_of_a_stream_go_on_before_it_has_ended() {
    use std::io::{BufRead, BufReader};
    use std::process::Stdio;

    let folder = Folder::job("steps: [{ read_arrow: '-' }, { write_csv: '-' }]");
    let mut command = folder.command("run job.yaml");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (input, schema) = (child.stdin.take().unwrap(), numbered(0..0, 1).schema());
    let mut stream = arrow::ipc::writer::StreamWriter::try_new(input, &schema).unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    for n in 0..3 {
        stream.write(&numbered(n..n + 1, 2)).unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), format!("{n},0{n}"));
    }
    drop(stream);
    assert!(child.wait().unwrap().success());
}

#[cfg(feature = "cli")]
#[test]
fn every_form_passes_through_pipes() {
    use std::io::Write;
    use std::process::Stdio;

    for form in super::FORMS {
        let step = form.step();
        let folder =
            Folder::job(&format!("steps: [{{ read_{step}: '-' }}, {{ write_{step}: '-' }}]"));
        let mut command = folder.command("run job.yaml");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let file = form.file(&[numbered(0..2, 1), numbered(2..3, 1)]);
        child.stdin.take().unwrap().write_all(&file).unwrap();
        let folder = folder.with("in/a", child.wait_with_output().unwrap().stdout);
        let read = block_on(0, collect(&form.reading(&folder, "", "")));
        assert_eq!(read.column(0), numbered(0..3, 1).column(0), "{form:?}");
    }
}
