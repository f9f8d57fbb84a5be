//! Steps that read and write files. The system calls run on tokio's blocking threads.

mod ahead;
mod gathering;
mod listed;
mod masks;
mod opening;
mod parsing;
mod parts;
mod read_csv;
mod read_json;
mod reading;
mod settings;
mod sink;
mod splits;
mod write_csv;
mod write_json;
mod writing;

pub use crate::formats::Compression;
pub use parts::Parts;
pub use read_csv::ReadCsv;
pub use read_json::ReadJson;
pub use write_csv::WriteCsv;
pub use write_json::WriteJson;

fn yes() -> bool {
    true
}
