//! Parquet files whose pages are put together by hand.

use std::io::Write;

use arrow::array::{ListArray, StringArray};
use arrow::datatypes::Int64Type;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::{Form, array, batch, parquet_file};
use crate::engine::support::{failure, table};
use crate::files::{Folder, assert_says};

const PLAIN: i32 = 0;
const DELTA_LENGTHS: i32 = 6;
const DELTA_BYTES: i32 = 7;

fn varint(value: u64) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}

#[derive(Clone, Default)]
struct Page {
    content: Vec<u8>,
    values: i32,
    encoding: i32,
    /// Its size uncompressed, if not that of the content.
    claim: Option<i32>,
    checksum: Option<u32>,
}

impl Page {
    fn bytes(&self) -> Vec<u8> {
        let fields = |values: &[i32]| {
            let zigzag = |it: &i32| varint(u64::from((it << 1 ^ it >> 31) as u32));
            Vec::from_iter(values.iter().flat_map(|it| [vec![0x15], zigzag(it)].concat()))
        };
        let size = self.content.len() as i32;
        let mut bytes = fields(&[0, self.claim.unwrap_or(size), size]);
        bytes.extend(
            self.checksum.map_or(vec![0x2c], |it| [fields(&[it as i32]), vec![0x1c]].concat()),
        );
        [bytes, fields(&[self.values, self.encoding, 3, 3]), vec![0, 0], self.content.clone()]
            .concat()
    }

    /// A file of so many rows, in which each column has this page.
    fn file(&self, columns: &str, rows: i64, codec: Compression) -> Folder {
        let schema = parse_message_type(&format!("message m {{ {columns} }}")).unwrap();
        let mut file =
            SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
        let (columns, page) = (file.schema_descr().columns().to_vec(), Bytes::from(self.bytes()));
        let mut group = file.next_row_group().unwrap();
        for column in columns {
            let metadata = ColumnChunkMetaData::builder(column)
                .set_compression(codec)
                .set_num_values(rows)
                .set_data_page_offset(0)
                .set_total_compressed_size(page.len() as i64)
                .set_total_uncompressed_size(self.claim.map_or(page.len() as i64, i64::from));
            let closed = ColumnCloseResult {
                bytes_written: page.len() as u64,
                rows_written: rows as u64,
                metadata: metadata.build().unwrap(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(&page, closed).unwrap();
        }
        group.close().unwrap();
        Folder::new().with("in/a", file.into_inner().unwrap())
    }
}

async fn assert_is_refused(folder: Folder, why: &str) {
    let reading = Form::Parquet.reading(&folder, "", "write_json: '${here}/out'");
    assert_says(failure(&reading).await, &["in/a", why]);
}

#[tokio::test]
async fn a_page_that_fails_its_checksum_fails_the_run() {
    let content = 7_i64.to_le_bytes().to_vec();
    let checksum = Some(crc32fast::hash(&content));
    let mut page = Page { content, values: 1, encoding: PLAIN, checksum, claim: None };
    let file = |page: &Page| page.file("required int64 n;", 1, Compression::UNCOMPRESSED);
    assert_eq!(table(&Form::Parquet.reading(&file(&page), "", "")).await, ["n", "7"]);
    page.content[0] = 8;
    assert_is_refused(file(&page), "fails its checksum").await;
}

#[tokio::test]
async fn a_page_cannot_claim_more_than_its_codec_could_give() {
    let page = Page { content: vec![0; 9], values: 1, claim: Some(1 << 30), ..Page::default() };
    for codec in [Compression::SNAPPY, Compression::LZ4_RAW, Compression::ZSTD(Default::default())]
    {
        assert_is_refused(page.file("required int64 n;", 1, codec), "impossible sizes").await;
    }
}

#[tokio::test]
async fn a_page_past_the_limit_is_refused_unread() {
    let claim = Some((1 << 30) + 1);
    let page = Page { content: vec![0; 2 << 20], values: 1, claim, ..Page::default() };
    let file = page.file("required int64 n;", 1, Compression::ZSTD(Default::default()));
    assert_is_refused(file, "larger than 1 GiB").await;
}

#[tokio::test]
async fn a_page_cannot_inflate_without_end() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    gzip.write_all(&[0; 1 << 20]).unwrap();
    let member = gzip.finish().unwrap();
    let columns = "required int64 a; required int64 b; required int64 c;";
    let page = Page { content: member.repeat(250), values: 1, claim: Some(8), ..Page::default() };
    let file = page.file(columns, 1, Compression::GZIP(Default::default()));
    assert_is_refused(file, "out of all proportion").await;
}

/// So many lengths, each `step` more than the one before.
fn lengths(count: u64, first: u64, step: u64) -> Vec<u8> {
    [1 << 30, 1, count, 2 * first, 2 * step, 0].into_iter().flat_map(varint).collect()
}

#[tokio::test]
async fn a_few_bytes_cannot_stand_for_endless_values() {
    let (text, none) = ("required binary text;", Compression::UNCOMPRESSED);
    let page = |encoding, values, content| Page { content, values, encoding, ..Page::default() };
    let miscounted = [
        page(DELTA_LENGTHS, 1, lengths(1 << 45, 0, 0)),
        page(DELTA_BYTES, 1, lengths(1 << 45, 0, 0)),
        page(DELTA_BYTES, 2, [lengths(2, 0, 0), lengths(1 << 45, 0, 0)].concat()),
    ];
    for page in miscounted {
        assert_is_refused(page.file(text, 1, none), "impossible lengths").await;
    }

    let many = page(DELTA_LENGTHS, 1 << 30, lengths(1 << 30, 0, 0));
    // Each value is the one before it and one more byte.
    let growing = [lengths(60_000, 0, 1), lengths(60_000, 1, 0), vec![b'x'; 60_000]].concat();
    let level = |count: u64, level| [varint(count << 1), vec![level]].concat();
    let sized = |bytes: Vec<u8>| [(bytes.len() as u32).to_le_bytes().to_vec(), bytes].concat();
    let one_list = [sized([level(1, 0), level(1 << 30, 1)].concat()), sized(level(1 << 31, 1))];
    let list = "required group a (LIST) { repeated group list { optional int64 element; } }";
    let wide = "optional fixed_len_byte_array(2000000000) bytes;";
    for file in [
        many.file(text, 1 << 30, none),
        page(DELTA_BYTES, 60_000, growing).file(text, 60_000, none),
        page(PLAIN, (1 << 30) + 1, one_list.concat()).file(list, 1, none),
        page(PLAIN, 1000, sized(level(1000, 0))).file(wide, 1000, none),
    ] {
        assert_is_refused(file, "out of all proportion").await;
    }
}

#[tokio::test]
async fn a_long_name_cannot_be_copied_for_each_column() {
    let leaves = String::from_iter((0..1000).map(|at| format!("required int32 c{at};")));
    let columns = format!("required group {} {{ {leaves} }}", "g".repeat(100_000));
    let schema = parse_message_type(&format!("message m {{ {columns} }}")).unwrap();
    let file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    assert_is_refused(Folder::new().with("in/a", file.into_inner().unwrap()), "too long").await;
}

#[tokio::test]
async fn honest_pages_pass_in_every_codec_and_encoding() {
    let text = |n: usize| (!n.is_multiple_of(7)).then(|| format!("{}{n}", "ab".repeat(n % 300)));
    let list = |n: i64| (n % 5 != 0).then(|| (0..n % 4).map(Some));
    let rows = [batch([
        ("text", array(StringArray::from_iter((0..1000).map(text)))),
        ("none", array(StringArray::new_null(1000))),
        ("list", array(ListArray::from_iter_primitive::<Int64Type, _, _>((0..1000).map(list)))),
    ])];
    let read = async |properties| {
        let folder = Folder::new().with("in/a", parquet_file(&rows, properties));
        table(&Form::Parquet.reading(&folder, "", "")).await
    };
    let expected = read(WriterProperties::builder()).await;
    let codecs = [
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::SNAPPY,
        Compression::LZ4,
    ];
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        for codec in codecs {
            for encoding in [Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY] {
                let properties = WriterProperties::builder()
                    .set_writer_version(version)
                    .set_compression(codec)
                    .set_dictionary_enabled(false)
                    .set_column_encoding("text".into(), encoding)
                    .set_column_encoding("none".into(), encoding);
                assert!(read(properties).await == expected, "{version:?} {codec} {encoding}");
            }
        }
    }
}
