//! Event time: watermarks and windows.

mod events;
mod recovery;
mod sessions;
mod watermarks;
mod windows;
