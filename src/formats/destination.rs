//! Where a step writes: files that are closed when they are large or old enough. A single file or
//! a stream is the case in which there is one, and only the end closes it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::compression::Sum;
use super::draft::{Draft, Parcel};
use super::encoder::{Conversion, Written};
use super::outlet::{Closed, Outlet, Place};
use super::staged::{Mark, Tidying, Unsynced, ignores_case, resolved, scratch_file};
use super::target::{Age, IfEmpty, Layout, Target};
use super::{Compression, STANDARD_STREAM, check_path};
use crate::error::{Error, Result};

/// With more open parts than this, each has a file descriptor only while it is written to.
const MOST_HANDLES: usize = 32;
/// With more open parts than this, none holds bytes back to compress them better.
const MOST_HOLDERS: usize = 512;

/// What one copy of a step stores in a checkpoint.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedFiles {
    open: Vec<SavedOpen>,
    /// Complete, and perhaps renamed since.
    closed: Vec<Mark>,
}

#[derive(Serialize, Deserialize)]
struct SavedOpen {
    file: Mark,
    age_millis: u64,
    #[serde(default)]
    written: Written,
    #[serde(default)]
    compressed: Sum,
}

/// An opened [`Target`]. Its methods block, unless they say otherwise.
pub(crate) struct Destination {
    target: Target,
    /// `None` where each file has its own.
    place: Option<Box<dyn Place>>,
    /// The files that rows have named.
    named: HashSet<PathBuf>,

    cancel: CancellationToken,
    /// Tells the files of this copy, in this start of the run, from all others.
    token: String,
    files_made: u64,
    parts_made: u64,
    /// By [`Parcel::folder`].
    open: BTreeMap<String, Open>,
    /// A copy that takes over from several can be dealt two parts for one folder.
    surplus: Vec<Open>,
    closed: Vec<Closed>,
}

struct Open {
    draft: Draft,
    part: Option<String>,
    age: Age,
}

impl Open {
    fn is_due(&self, layout: Layout, now: Instant) -> bool {
        layout.is_due(self.draft.outlet.length(), self.age.at(now))
    }
}

impl Destination {
    /// Goes on from `saved`, which is empty in a fresh run. Also returns the files that were closed
    /// in it. Only they may appear before the next checkpoint. `tidying` must be applied before
    /// anything is written, saved or made to appear.
    pub fn open(
        target: Target,
        saved: Vec<SavedFiles>,
        tidying: &mut Tidying,
        cancel: CancellationToken,
        now: Instant,
    ) -> Result<(Self, Vec<Closed>)> {
        let millis = || format!("{:012x}", chrono::Utc::now().timestamp_millis());
        let stamp = target.stamp.clone().unwrap_or_else(millis);
        let random = RandomState::new().hash_one(std::process::id()) >> 16;
        let (layout, is_fresh) = (target.layout, saved.is_empty());
        let is_wanted = target.manner.if_empty != IfEmpty::Nothing;
        // A folder is not made for a file that may never be.
        let has_place = layout != Layout::Named && (is_wanted || target.owner.is_some());
        let place = has_place.then(|| target.reach(&cancel)).transpose();
        let mut destination = Self {
            place: place.map_err(|why| target.failure(why))?,
            named: HashSet::new(),
            target,
            cancel,
            token: format!("{stamp}{random:012x}"),
            files_made: 0,
            parts_made: 0,
            open: BTreeMap::new(),
            surplus: Vec::new(),
            closed: Vec::new(),
        };
        // This does now what would otherwise fail only at the first row.
        let first = match layout {
            Layout::Named => is_wanted.then(|| destination.target.path.clone()),
            Layout::Parts { .. } => None,
            _ => (has_place && (is_fresh || layout == Layout::Stream)).then(String::new),
        };
        if let Some(folder) = first {
            let age = Age { since: now, earlier: Duration::ZERO };
            let open = destination.begin(&folder, is_fresh, age);
            let open = open.map_err(|why| destination.target.failure(why))?;
            destination.open.insert(folder, open);
        }
        let mut closed = Vec::new();
        for saved in saved {
            for mark in saved.closed {
                let file = destination.place(None)?.resume(mark, true, tidying)?;
                closed.push(Closed { file, scratch: None });
            }
            saved.open.into_iter().try_for_each(|it| destination.reopen(it, tidying, now))?;
        }
        Ok((destination, closed))
    }

    /// A file or stream that is no part of a run, for [`Self::commit`].
    #[cfg(feature = "cli")]
    pub fn create(path: &str) -> Result<Self> {
        let encoder = Box::new(|_: &arrow::array::RecordBatch, _: &mut Vec<u8>| Ok(()));
        let file_type = Arc::new(super::FileType {
            encoder,
            header: Vec::new(),
            extension: "",
            compression: None,
        });
        let (layout, buckets) = (Layout::of(path), super::Buckets::new(|_| None));
        let target = Target {
            path: path.into(),
            layout,
            file_type,
            buckets,
            streams: Default::default(),
            owner: None,
            stamp: None,
            manner: Default::default(),
        };
        let (mut tidying, cancel) = (Tidying::default(), CancellationToken::new());
        Ok(Self::open(target, Vec::new(), &mut tidying, cancel, Instant::now())?.0)
    }

    /// Writes the whole content and makes it appear.
    #[cfg(feature = "cli")]
    pub fn commit(mut self, bytes: Vec<u8>) -> Result<()> {
        let written = self.open.values_mut().try_for_each(|open| open.draft.write(&bytes));
        written.map_err(|why| self.target.failure(why))?;
        self.finish()?;
        Closed::publish(self.closed, false)
    }

    /// What two steps must not both write; `None` for a device that takes any number of writers.
    pub fn identity(path: &str) -> Option<PathBuf> {
        let path = if super::is_standard_stream(path) { STANDARD_STREAM } else { path };
        let is_device = path != STANDARD_STREAM && fs::metadata(path).is_ok_and(|it| !it.is_file());
        let path = resolved(Path::new(path)).ok().filter(|_| !is_device)?;
        Some(if ignores_case(&path) { path.to_string_lossy().to_lowercase().into() } else { path })
    }

    /// Finds what earlier starts of this step staged and no copy has `saved`. No other copy may
    /// be writing yet.
    pub fn find_leftovers(&self, saved: &[SavedFiles], tidying: &mut Tidying) -> Result<()> {
        let Some(place) = self.place.as_ref().filter(|_| self.target.owner.is_some()) else {
            return Ok(());
        };
        let marks = saved.iter().flat_map(|it| it.open.iter().map(|it| &it.file).chain(&it.closed));
        let wanted: HashSet<&str> = marks.map(|mark| mark.staged.as_str()).collect();
        let prefix = self.target.prefix();
        let is_leftover = |name: &str| {
            let rest = name.strip_prefix(&prefix);
            rest.is_some_and(|it| !it.starts_with(&self.token)) && !wanted.contains(name)
        };
        tidying.leftovers = place.staged(&is_leftover).map_err(|it| self.target.failure(it))?;
        Ok(())
    }

    pub fn write(&mut self, parcel: Parcel, now: Instant) -> Result<()> {
        self.append(parcel, now).map_err(|why| self.target.failure(why))
    }

    /// Whether it could be saved as it is. It does not block.
    pub fn is_settled(&self, now: Instant) -> bool {
        let is_settled = |it: &Open| it.draft.is_settled() && !it.is_due(self.target.layout, now);
        self.surplus.is_empty() && self.open.values().all(is_settled)
    }

    /// Closes the parts that are due, and writes out what the others hold.
    pub fn settle(&mut self, now: Instant) -> Result<()> {
        let layout = self.target.layout;
        let is_crowded = self.open.len() > MOST_HANDLES;
        for Open { draft, .. } in self.open.values_mut() {
            let settled = draft.flush().and_then(|()| draft.outlet.settle());
            settled.map_err(|why| self.target.failure(why))?;
            if is_crowded {
                draft.outlet.release();
            }
        }
        self.close_where(|open| open.is_due(layout, now))
    }

    /// Closes every file.
    pub fn finish(&mut self) -> Result<()> {
        self.close_where(|_| true)
    }

    /// The files that are complete. It does not block.
    pub fn take_closed(&mut self) -> Vec<Closed> {
        std::mem::take(&mut self.closed)
    }

    /// Removes its files though they have been saved, since no checkpoint needs them.
    pub fn forget(self) {
        let open = self.open.into_values().chain(self.surplus);
        open.for_each(|mut open| open.draft.outlet.forget());
        self.closed.into_iter().for_each(Closed::forget);
    }

    /// The state of the open files and of those `closed`. It must be settled, and does not block.
    pub fn save<'a>(
        &mut self,
        closed: impl Iterator<Item = &'a mut Closed>,
        now: Instant,
    ) -> (SavedFiles, Unsynced) {
        let mut unsynced = Unsynced::default();
        let closed = closed.filter_map(|it| it.file.save(&mut unsynced)).collect();
        let open = self.open.values_mut().filter_map(|Open { draft, age, .. }| {
            Some(SavedOpen {
                file: draft.outlet.save(&mut unsynced)?,
                age_millis: age.at(now).as_millis() as u64,
                written: draft.written.clone(),
                compressed: draft.sum,
            })
        });
        (SavedFiles { open: open.collect(), closed }, unsynced)
    }

    fn reopen(&mut self, saved: SavedOpen, tidying: &mut Tidying, now: Instant) -> Result<()> {
        let part = saved.file.part.clone();
        let path = part.as_deref().unwrap_or_default();
        let folder = path[..path.rfind('/').map_or(0, |slash| slash + 1)].to_owned();
        let mut draft = Draft::new(
            self.place(None)?.resume(saved.file, false, tidying)?,
            self.target.file_type.draft_compression(),
            self.target.plain_name(part.as_deref()),
        );
        (draft.written, draft.sum) = (saved.written, saved.compressed);
        let age = Age { since: now, earlier: Duration::from_millis(saved.age_millis) };
        self.surplus.extend(self.open.insert(folder, Open { draft, part, age }));
        Ok(())
    }

    fn append(&mut self, mut parcel: Parcel, now: Instant) -> Result<()> {
        let (layout, folder) = (self.target.layout, std::mem::take(&mut parcel.folder));
        // Rows that were gathered belong to the part that was open when the first of them came.
        let takes_it = |open: &Open| {
            let age = open.age.at(now).saturating_sub(parcel.waited);
            !layout.is_due(open.draft.outlet.length(), age)
        };
        let mut open = match self.open.remove(&folder) {
            Some(open) if takes_it(&open) => open,
            None if layout == Layout::File && self.place.is_some() => {
                return Err(Error::new("it was complete at the checkpoint, but more rows came"));
            }
            due => {
                due.map_or(Ok(()), |open| self.close(open))?;
                self.begin(&folder, true, Age { since: now, earlier: parcel.waited })?
            }
        };
        if open.draft.written.length == 0
            && self.target.manner.if_empty == IfEmpty::Blank
            && self.target.wants_header(open.part.as_deref())
        {
            open.draft.start(&self.target.file_type.header);
        }
        open.draft.add(parcel, self.target.file_type.encoder.separator())?;
        if layout != Layout::Named && self.place(None)?.is_full() {
            return self.close(open);
        }
        if self.open.len() >= MOST_HOLDERS {
            open.draft.flush()?;
        }
        if self.open.len() >= MOST_HANDLES {
            open.draft.outlet.release();
        }
        self.open.insert(folder, open);
        Ok(())
    }

    /// Where the file goes that rows have `named`, or else any.
    fn place(&mut self, named: Option<&str>) -> Result<&mut dyn Place> {
        let place = match (self.place.take(), named) {
            (_, Some(path)) if self.target.layout == Layout::Named => {
                let target =
                    Target { path: path.into(), layout: Layout::of(path), ..self.target.clone() };
                target.reach(&self.cancel).map_err(|why| why.prefixed(path))?
            }
            (Some(place), _) => place,
            (None, _) => self.target.reach(&self.cancel)?,
        };
        Ok(&mut **self.place.insert(place))
    }

    fn outlet(&mut self, part: Option<&str>, is_scratch: bool) -> Result<Box<dyn Outlet>> {
        let staged = self.staged_name();
        let own = part.filter(|_| self.target.layout != Layout::Named).map(str::to_owned);
        Ok(match is_scratch {
            true => self.place(part)?.create_scratch(staged, own)?,
            false => self.place(part)?.create(staged, own)?,
        })
    }

    /// Refuses a path that rows name, if its file could not be written or would be written twice.
    fn admit(&mut self, path: &str) -> Result<()> {
        check_path(path)?;
        if Compression::split(path).1 != self.target.file_type.compression {
            let error = Error::new(format!("{path} would not be compressed as its name says"));
            return Err(error.help("put the extension in `suffix`"));
        }
        match Self::identity(path).is_none_or(|file| self.named.insert(file)) {
            true => Ok(()),
            false => Err(Error::new(format!("{path} has been named in another spelling too"))),
        }
    }

    fn begin(&mut self, folder: &str, is_fresh: bool, age: Age) -> Result<Open> {
        let file_type = Arc::clone(&self.target.file_type);
        self.parts_made += 1;
        let part = match self.target.layout {
            Layout::Parts { .. } => {
                let packed = file_type.compression.map(|it| format!(".{}", it.extension()));
                let extension = format!("{}{}", file_type.extension, packed.unwrap_or_default());
                Some(format!("{folder}part-{}-{:06}.{extension}", self.token, self.parts_made))
            }
            Layout::Named => Some(self.admit(folder).map(|()| folder.to_owned())?),
            Layout::Stream | Layout::File => None,
        };
        let outlet = self.outlet(part.as_deref(), file_type.encoder.conversion().is_some())?;
        let has_header = is_fresh
            && self.target.manner.if_empty != IfEmpty::Blank
            && self.target.wants_header(part.as_deref());
        let name = self.target.plain_name(part.as_deref());
        let mut draft = Draft::new(outlet, file_type.draft_compression(), name);
        draft.start(if has_header { &file_type.header } else { &[] });
        Ok(Open { draft, part, age })
    }

    fn close_where(&mut self, is_due: impl Fn(&Open) -> bool) -> Result<()> {
        let mut due = std::mem::take(&mut self.surplus);
        due.extend(self.open.extract_if(.., |_, open| is_due(open)).map(|(_, open)| open));
        let closed = due.into_iter().try_for_each(|open| self.close(open));
        closed.map_err(|why| self.target.failure(why))
    }

    fn close(&mut self, Open { mut draft, part, .. }: Open) -> Result<()> {
        if draft.written.pieces == 0 && self.target.manner.if_empty == IfEmpty::Nothing {
            draft.outlet.forget();
            return Ok(());
        }
        let file_type = Arc::clone(&self.target.file_type);
        self.target.note_complete(part.as_deref());
        let trailer = file_type.encoder.trailer(&draft.written)?;
        let (mut file, mut scratch) = (draft.end(&trailer)?, None);
        if let Some(conversion) = file_type.encoder.conversion() {
            let converted = self.convert(conversion, file.reread()?, part)?;
            scratch = Some(std::mem::replace(&mut file, converted));
        }
        file.close()?;
        self.closed.push(Closed { file, scratch: scratch.filter(|_| self.target.owner.is_some()) });
        Ok(())
    }

    fn convert(
        &mut self,
        conversion: &dyn Conversion,
        staged: File,
        part: Option<String>,
    ) -> Result<Box<dyn Outlet>> {
        let cancel = self.cancel.clone();
        let reader = |file| BufReader::with_capacity(256 << 10, Cancellable(file, &cancel));
        let mut converted = scratch_file()?;
        let path = part.as_deref().unwrap_or(&self.target.path);
        conversion.convert(&mut reader(staged), path, &mut converted)?;
        converted.rewind()?;
        let name = self.target.plain_name(part.as_deref());
        let outlet = self.outlet(part.as_deref(), false)?;
        let mut draft = Draft::new(outlet, self.target.file_type.compression, name);
        let mut converted = reader(converted);
        while let length @ 1.. = converted.fill_buf()?.len() {
            draft.write(converted.buffer())?;
            converted.consume(length);
        }
        Ok(draft.end(&[])?)
    }

    fn staged_name(&mut self) -> String {
        self.files_made += 1;
        format!("{}{}-{:06}.tmp", self.target.prefix(), self.token, self.files_made)
    }
}

struct Cancellable<'a>(File, &'a CancellationToken);

impl Read for Cancellable<'_> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() {
            Err(io::Error::other(Error::cancelled()))
        } else {
            self.0.read(to)
        }
    }
}
