//! Steps that read and write files. The system calls run on tokio's blocking threads.

mod read_csv;
mod reading;
mod write_csv;
mod writing;

pub use read_csv::ReadCsv;
pub use write_csv::WriteCsv;

fn yes() -> bool {
    true
}
