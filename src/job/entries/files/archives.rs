//! Entries that pack and unpack zip archives.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Component, Path, PathBuf};

use async_trait::async_trait;
use chrono::{Datelike, Local, NaiveDate, NaiveDateTime, Timelike};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::choice::{Choice, Filter, Pick, Progress, local_path, perform};
use crate::definition::parse_size;
use crate::error::{Error, Result};
use crate::formats::handling::{self, Transfer, failure, folder_of, provide_folder, stamped};
use crate::formats::{IfExists, Listed, resolved};
use crate::job::{Context, Entry};
use crate::step::Setting;

/// A file of this size may need 64-bit lengths once it is packed.
const LARGE: u64 = 0xF000_0000;
/// By default an archive can unpack to this size, or to so many times its own if that is more.
const ANY_ARCHIVES_ROOM: u64 = 1 << 30;
const GREATEST_RATIO: u64 = 200;
const MOST_FILES: u64 = 100_000;

chooser! {
    /// Packs a file, or the files in a folder, into a zip archive. It appears only when it is whole.
    ///
    /// ```
    /// let pack = samovar::job::entries::Zip::new("out").to("sent/out.zip").stamp("_yyyyMMdd");
    /// ```
    Zip {
        /// The archive.
        to: String,
        /// What happens if it is there. With `append`, a file replaces a member of its name.
        if_exists: IfExists,
        /// Whether a missing folder is an error. Otherwise it is made.
        needs_folder: bool,
        /// From 0, for no compression, to 9.
        level: Option<u8>,
        /// If `path` is a file, how many parts of that path its name in the archive has. By default
        /// 1; with 0, all.
        depth: Option<usize>,
        /// A date mask, such as `_yyyyMMdd`, for the time that is put before the archive's extension.
        stamp: String,
        /// Whether the files are deleted afterwards.
        remove: bool,
        /// A folder that they are moved into afterwards, where they replace any of their names.
        move_to: String,
        /// Whether the archive is added to the result.
        result: bool,
    }
}

/// What becomes of the files that have been packed or unpacked.
enum Afterwards {
    Keep,
    Delete,
    Move(PathBuf),
}

impl Afterwards {
    fn new(removes: bool, folder: &str, context: &Context) -> Result<Self> {
        match (removes, folder) {
            (false, "") => Ok(Self::Keep),
            (true, "") => Ok(Self::Delete),
            (false, _) => local_path(folder, context).map(Self::Move),
            (true, _) => Err(Error::invalid("it cannot have both `remove` and `move_to`")),
        }
    }

    fn apply(&self, files: &[Listed]) -> Result<()> {
        let name = |it: &Listed| it.path.file_name().unwrap_or_default().to_owned();
        match self {
            Self::Keep => Ok(()),
            Self::Delete => files.iter().try_for_each(|it| handling::delete(&it.path)),
            Self::Move(folder) => {
                provide_folder(folder, false)?;
                let mut names = HashSet::new();
                files.iter().try_for_each(|it| {
                    // Files from different sub-folders must not replace each other.
                    let is_first = names.insert(name(it));
                    let if_exists = if is_first { IfExists::Overwrite } else { IfExists::Rename };
                    let transfer = Transfer { moves: true, if_exists };
                    transfer.apply(&it.path, &folder.join(name(it))).map(drop)
                })
            }
        }
    }
}

impl Zip {
    fn sources(&self) -> Choice<'_> {
        let deletes = self.remove || !self.move_to.is_empty();
        Choice { to: Some(&self.to), deletes, ..self.choice() }
    }

    /// Returns the files that it has packed.
    fn pack(&self, picks: &[Pick], to: &Path, progress: &mut Progress) -> Result<Vec<Listed>> {
        let itself =
            Listed::at(to)?.map(|_| resolved(to)).transpose().map_err(failure("read", to))?;
        let (mut names, mut files) = (indexmap::IndexSet::new(), Vec::new());
        for pick in picks {
            let root = pick.root()?;
            for file in pick.files()? {
                if itself.is_some() && resolved(&file.path).ok() == itself {
                    continue;
                }
                let name = self.member_name(&file.path, &root);
                if !names.insert(name.clone()) {
                    return Err(Error::new(format!("two files would be `{name}` in the archive")));
                }
                files.push(file);
            }
        }
        provide_folder(folder_of(to), self.needs_folder)?;
        let Some(to) = &self.if_exists.place(to)? else {
            progress.files.push(to.into());
            return Ok(Vec::new());
        };
        handling::write_whole(to, |out| {
            let mut zip = ZipWriter::new(BufWriter::new(out));
            if self.if_exists == IfExists::Append && to.exists() {
                let mut old = open(to)?;
                for index in 0..old.len() {
                    let member = old.by_index_raw(index).map_err(failure("read", to))?;
                    if !names.contains(&*member.name().map_err(failure("read", to))?) {
                        zip.raw_copy_file(member).map_err(failure("write", to))?;
                    }
                }
            }
            for (name, file) in names.iter().zip(&files) {
                progress.go_on()?;
                zip.start_file(name, self.options(file)).map_err(failure("write", to))?;
                let copied = File::open(&file.path).and_then(|mut it| io::copy(&mut it, &mut zip));
                copied.map_err(failure("pack", &file.path))?;
            }
            zip.finish().map_err(failure("write", to))?.flush().map_err(failure("write", to))
        })?;
        progress.files.push(to.clone());
        Ok(files)
    }

    fn member_name(&self, path: &Path, root: &Listed) -> String {
        let parts = path.components().filter(|it| matches!(it, Component::Normal(_)));
        let parts = Vec::from_iter(parts.map(|it| it.as_os_str().to_string_lossy()));
        let depth = match (path.strip_prefix(&root.path), self.depth) {
            (Ok(inner), _) if root.metadata.is_dir() => inner.components().count(),
            (_, Some(0)) => parts.len(),
            (_, depth) => depth.unwrap_or(1),
        };
        parts[parts.len().saturating_sub(depth)..].join("/")
    }

    fn options(&self, file: &Listed) -> SimpleFileOptions {
        let options = SimpleFileOptions::default().large_file(file.metadata.len() >= LARGE);
        let options = match self.level {
            Some(0) => options.compression_method(CompressionMethod::Stored),
            level => options
                .compression_method(CompressionMethod::Deflated)
                .compression_level(level.map(i64::from)),
        };
        let time = file.metadata.modified().ok().map(chrono::DateTime::<Local>::from);
        let time = time.and_then(|it| {
            let [month, day, hour, minute, second] =
                [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|it| it as u8);
            let year = it.year().try_into().ok()?;
            DateTime::from_date_and_time(year, month, day, hour, minute, second).ok()
        });
        options.last_modified_time(time.unwrap_or_default())
    }
}

#[async_trait]
impl Entry for Zip {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        self.check(context).await?;
        let (entry, picks) = (self.clone(), self.sources().picks(context).await?);
        let stamp = handling::stamp(&context.expand(&self.stamp)?, handling::now())?;
        let afterwards = Afterwards::new(self.remove, &self.move_to, context)?;
        perform(context, self.result, move |progress| {
            let mut archives = indexmap::IndexMap::<_, Vec<_>>::new();
            for pick in picks {
                archives.entry(stamped(&pick.to, &stamp)).or_default().push(pick);
            }
            for (to, picks) in &archives {
                afterwards.apply(&entry.pack(picks, to, progress)?)?;
            }
            Ok(true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        if self.level > Some(9) {
            return Err(Error::invalid("`level` is from 0 to 9").about("level"));
        }
        self.if_exists.check(Some(IfExists::Append))?;
        self.sources().check(context)?;
        Afterwards::new(self.remove, &self.move_to, context).map(drop)
    }
}

chooser! {
    /// Unpacks a zip archive, or those in a folder. Each file appears only when it is whole.
    ///
    /// A member that would lie outside the folder is an error, and no link is made. An archive that
    /// is past `max_size` or `max_files` is refused before any of it is unpacked.
    ///
    /// ```
    /// let unpack = samovar::job::entries::Unzip::new("orders.zip").to("work").members(r".*\.csv");
    /// ```
    Unzip {
        /// The folder that the files go into.
        to: String,
        /// Whether each archive gets a folder of its name in there.
        own_folder: bool,
        /// A regular expression that a member's path must match. With `whole_path`, that starts with
        /// the archive's and `!/`.
        members: String,
        /// One that it must not match.
        exclude_members: String,
        /// What happens if a file of a member's name is there.
        if_exists: IfExists,
        /// Whether a missing folder is an error. Otherwise it is made.
        needs_folder: bool,
        /// A date mask, such as `_yyyyMMdd`, for the time that is put before each extension.
        stamp: String,
        /// Whether that is the member's time, instead of now.
        stamp_own_time: bool,
        /// Whether a file gets the member's time as that of its last change.
        keep_times: bool,
        /// The most that one archive may unpack to, such as `20GiB`. By default 1 GiB, or 200 times
        /// its own size if that is more.
        max_size: String,
        /// The most files and folders that one archive may hold. By default 100,000.
        max_files: Option<Setting<u64>>,
        /// Whether the archives are deleted afterwards.
        remove: bool,
        /// A folder that they are moved into afterwards, where they replace any of their names.
        move_to: String,
        /// Whether the new files are added to the result.
        result: bool,
    }
}

/// What an [`Unzip`] has made of its options.
struct Unpacking {
    filter: Filter,
    mask: String,
    max_size: Option<u64>,
    max_files: u64,
}

impl Unpacking {
    /// By what the archive says of its members. Each is held to that when it is unpacked.
    fn admit(
        &self,
        archive: &ZipArchive<BufReader<File>>,
        Listed { path, metadata }: &Listed,
    ) -> Result<()> {
        let refuse = |what: String, option| {
            let advice = format!("if you trust it, raise `{option}`");
            Err(Error::new(format!("{} {what}", path.display())).help(advice))
        };
        if archive.len() as u64 > self.max_files {
            return refuse(format!("holds more than {} files", self.max_files), "max_files");
        }
        let usual = metadata.len().saturating_mul(GREATEST_RATIO).max(ANY_ARCHIVES_ROOM);
        let (most, mut size) = (self.max_size.unwrap_or(usual), 0_u64);
        for index in 0..archive.len() {
            size = size.saturating_add(
                archive.by_index_data(index).map_err(failure("read", path))?.size(),
            );
        }
        if size > most {
            let [size, most] = [size, most].map(bytesize::ByteSize);
            return refuse(
                format!("would unpack to {size}, which is more than {most}"),
                "max_size",
            );
        }
        Ok(())
    }
}

impl Unzip {
    fn sources(&self) -> Choice<'_> {
        let deletes = self.remove || !self.move_to.is_empty();
        Choice { to: Some(&self.to), deletes, ..self.choice() }
    }

    fn unpacking(&self, context: &Context) -> Result<Unpacking> {
        let [members, excluded] =
            [&self.members, &self.exclude_members].map(|it| context.expand(it));
        let size = Some(context.expand(&self.max_size)?).filter(|it| !it.is_empty());
        Ok(Unpacking {
            filter: Filter::new(&members?, &excluded?)?,
            mask: context.expand(&self.stamp)?,
            max_size: size.map(|it| parse_size(&it)).transpose()?.map(|it| it as u64),
            max_files: self.max_files.as_ref().map_or(Ok(MOST_FILES), |it| context.setting(it))?,
        })
    }

    fn unpack(
        &self,
        file: &Listed,
        folder: &Path,
        unpacking @ Unpacking { filter, mask, .. }: &Unpacking,
        progress: &mut Progress,
    ) -> Result<()> {
        let (path, mut archive) = (&*file.path, open(&file.path)?);
        unpacking.admit(&archive, file)?;
        provide_folder(folder, false)?;
        let real = |path: &Path| resolved(path).map_err(failure("read", path));
        let (bounds, stamp) = (real(folder)?, handling::stamp(mask, handling::now())?);
        let start = if self.whole_path { format!("{}!/", path.display()) } else { String::new() };
        for index in 0..archive.len() {
            progress.go_on()?;
            let mut member = archive.by_index(index).map_err(failure("read", path))?;
            let name = member.name().map_err(failure("read", path))?.into_owned();
            let outside = || {
                let (path, folder) = (path.display(), folder.display());
                Error::new(format!("{name:?} in {path} would lie outside {folder}"))
            };
            let inner = member.enclosed_name();
            let inner = inner.filter(|it| it.components().all(|it| it != Component::ParentDir));
            let (inner, time) =
                (inner.ok_or_else(outside)?, member.last_modified().and_then(naive));
            let to = match time.filter(|_| self.stamp_own_time) {
                _ if member.is_dir() => folder.join(inner),
                _ if !filter.passes(&format!("{start}{name}"))? => continue,
                Some(time) => folder.join(stamped(&inner, &handling::stamp(mask, time)?)),
                None => folder.join(stamped(&inner, &stamp)),
            };
            // A link that is there already could lead out.
            let home = if member.is_dir() { &to } else { folder_of(&to) };
            if !real(home)?.starts_with(&bounds) {
                return Err(outside());
            }
            provide_folder(home, false)?;
            if !member.is_dir()
                && let Some(to) = self.if_exists.place(&to)?
            {
                let time = time.and_then(|it| it.and_local_timezone(Local).earliest());
                handling::write_whole(&to, |file| {
                    let size = member.size();
                    let copied = io::copy(&mut (&mut member).take(size.saturating_add(1)), file);
                    if copied.map_err(failure("unpack", path))? > size {
                        let path = path.display();
                        return Err(Error::new(format!("{name:?} is longer than {path} says")));
                    }
                    let time = time.filter(|_| self.keep_times);
                    let set = time.map_or(Ok(()), |it| file.set_modified(it.into()));
                    set.map_err(failure("write", &to))
                })?;
                progress.files.push(to);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Entry for Unzip {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        self.if_exists.check(None)?;
        let (entry, picks) = (self.clone(), self.sources().picks(context).await?);
        let unpacking = self.unpacking(context)?;
        let afterwards = Afterwards::new(self.remove, &self.move_to, context)?;
        perform(context, self.result, move |progress| {
            for pick in &picks {
                let archives = pick.files()?;
                provide_folder(&pick.to, entry.needs_folder)?;
                for archive in archives {
                    // The stem of `...zip` is `..`.
                    let own = archive.path.file_stem().filter(|it| entry.own_folder && *it != "..");
                    let folder = own.map_or_else(|| pick.to.clone(), |it| pick.to.join(it));
                    entry.unpack(&archive, &folder, &unpacking, progress)?;
                    afterwards.apply(&[archive])?;
                }
            }
            Ok(true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.if_exists.check(None)?;
        self.sources().check(context)?;
        self.unpacking(context)?;
        Afterwards::new(self.remove, &self.move_to, context).map(drop)
    }
}

fn open(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).map_err(failure("read", path))?;
    ZipArchive::new(BufReader::new(file)).map_err(failure("read", path))
}

fn naive(time: DateTime) -> Option<NaiveDateTime> {
    let day = NaiveDate::from_ymd_opt(time.year().into(), time.month().into(), time.day().into());
    day?.and_hms_opt(time.hour().into(), time.minute().into(), time.second().into())
}
