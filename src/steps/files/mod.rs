//! Steps that read and write files. The system calls run on tokio's blocking threads.

mod parts;
mod read_csv;
mod reading;
mod sink;
mod write_csv;
mod write_json;
mod writing;

pub use parts::Parts;
pub use read_csv::ReadCsv;
pub use write_csv::WriteCsv;
pub use write_json::WriteJson;

fn yes() -> bool {
    true
}
