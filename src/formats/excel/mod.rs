//! Spreadsheets: xlsx, xlsb, xls and ods are read with calamine, and xlsx is written with
//! rust_xlsxwriter. `fill` writes into workbooks that are there, and xls.

mod area;
mod book;
mod cell;
mod files;
mod fill;
mod grid;
mod limits;
mod locked;
mod parse;
mod records;
mod rows;
mod selection;
mod table;
mod write;

pub(crate) use area::Area;
pub(crate) use files::Excel;
pub(crate) use fill::{FilledColumn, Filling, Look};
pub(crate) use grid::{CELL_TYPES, Grid, Part};
pub(crate) use parse::{Parser, observe};
pub(crate) use selection::Selection;
pub(crate) use write::Writer;
