//! Entries that copy, move, delete and make files.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::choice::{Choice, Pick, Progress, local_path, perform};
use crate::error::{Error, Result};
use crate::formats::handling::{self, Transfer, failure, folder_of, provide_folder};
use crate::formats::{Charset, IfExists, ListKind, Listed, resolved};
use crate::job::{Context, Entry};

chooser! {
    /// Copies or moves a file, or the files in a folder. Each appears only when it is whole.
    ///
    /// ```
    /// use samovar::job::entries::CopyFiles;
    ///
    /// let archive = CopyFiles::new("inbox").pattern(r".*\.csv").to("done").remove(true);
    /// ```
    CopyFiles {
        /// The folder that they go into.
        to: String,
        /// Whether `to` is the path of the one file, instead of its folder.
        to_file: bool,
        /// Whether the files are moved.
        remove: bool,
        /// What happens if a file of that name is there.
        if_exists: IfExists,
        /// Whether a missing folder is an error. Otherwise it is made.
        needs_folder: bool,
        /// Whether the files of sub-folders go straight into `to`.
        flatten: bool,
        /// Whether empty sub-folders are copied too, if there is no pattern.
        folders: bool,
        /// Whether those sub-folders are then deleted, if they are empty.
        remove_folders: bool,
        /// A date mask, such as `_yyyyMMdd`, for the time that is put before each extension.
        stamp: String,
        /// Whether that time goes after the extension.
        stamp_last: bool,
        /// Whether the new files are added to the result.
        result: bool,
    }
}

impl CopyFiles {
    fn sources(&self) -> Choice<'_> {
        Choice { to: Some(&self.to), deletes: self.remove, ..self.choice() }
    }

    fn transfer(&self) -> Transfer {
        Transfer { moves: self.remove, if_exists: self.if_exists }
    }

    fn copy(&self, pick: &Pick, stamp: &str, progress: &mut Progress) -> Result<()> {
        let root = pick.root()?;
        let is_folder = root.metadata.is_dir();
        if self.to_file && is_folder {
            let (from, to) = (pick.path.display(), pick.to.display());
            return Err(Error::new(format!("the folder {from} cannot become the file {to}")));
        }
        let has_folders = is_folder && self.folders && self.recursive && !pick.has_pattern();
        let folders = if has_folders { pick.list(ListKind::Folders)? } else { Vec::new() };
        let files = pick.files()?;
        let target = |it: &Listed| match it.path.strip_prefix(&root.path) {
            _ if self.to_file => pick.to.clone(),
            Ok(inner) if is_folder && !self.flatten => pick.to.join(inner),
            _ => pick.to.join(it.path.file_name().unwrap_or_default()),
        };
        let folder = if self.to_file { folder_of(&pick.to) } else { &pick.to };
        provide_folder(folder, self.needs_folder)?;
        folders.iter().try_for_each(|it| provide_folder(&target(it), false))?;
        for file in &files {
            progress.go_on()?;
            let mut to = target(file);
            match self.stamp_last {
                true => to.as_mut_os_string().push(stamp),
                false => to = handling::stamped(&to, stamp),
            }
            provide_folder(folder_of(&to), false)?;
            progress.files.extend(self.transfer().apply(&file.path, &to)?);
        }
        for Listed { path, .. } in folders.iter().rev().filter(|_| self.remove_folders) {
            if fs::read_dir(path).map_err(failure("read", path))?.next().is_none() {
                fs::remove_dir(path).map_err(failure("delete", path))?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Entry for CopyFiles {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        self.transfer().check()?;
        let (entry, picks) = (self.clone(), self.sources().picks(context).await?);
        let stamp = handling::stamp(&context.expand(&self.stamp)?, handling::now())?;
        perform(context, self.result, move |progress| {
            picks.iter().try_for_each(|pick| entry.copy(pick, &stamp, progress)).map(|()| true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.transfer().check()?;
        self.sources().check(context)?;
        handling::stamp(&context.expand(&self.stamp)?, handling::now()).map(drop)
    }
}

chooser! {
    /// Deletes a file, the files in a folder that match a pattern, or a folder.
    ///
    /// What does not exist is passed over. A link is deleted, and what it leads to is not.
    ///
    /// ```
    /// let tidy = samovar::job::entries::DeleteFiles::new("work").pattern(r".*\.tmp");
    /// ```
    DeleteFiles {
        /// Whether `path` is a folder, to be deleted with all that it holds.
        folder: bool,
    }
}

impl DeleteFiles {
    fn delete(&self, pick: &Pick, progress: &Progress) -> Result<()> {
        progress.go_on()?;
        // With a slash at its end, the path of a link would name what it leads to.
        let path = &PathBuf::from_iter(pick.path.components());
        let refuse = |why: &str| Err(Error::new(format!("{} {why}", path.display())));
        let Some(root) = Listed::at(path)? else {
            return if path.is_symlink() { handling::delete(path) } else { Ok(()) };
        };
        match (root.metadata.is_dir(), self.folder) {
            _ if root.path.parent().is_none() => refuse("is the root, where nothing is deleted"),
            (true, true) => fs::remove_dir_all(&root.path).map_err(failure("delete", path)),
            (false, true) => refuse("is not a folder"),
            (true, false) if pick.has_pattern() => pick.files()?.iter().try_for_each(|file| {
                progress.go_on()?;
                handling::delete(&file.path)
            }),
            (true, false) if !path.is_symlink() => refuse("is a folder, and there is no pattern"),
            _ => handling::delete(&root.path),
        }
    }
}

#[async_trait]
impl Entry for DeleteFiles {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        self.check(context).await?;
        // Such a path names a folder above the one that is meant.
        let is_blank = |it: &&str| context.expand(it).is_ok_and(|it| it.trim().is_empty());
        if let Some(part) = self.path.split('/').filter(|it| it.contains("${")).find(is_blank) {
            return Err(Error::new(format!("`{part}` is empty, in the path to delete")));
        }
        let picks = Choice { deletes: true, ..self.choice() }.picks(context).await?;
        let entry = self.clone();
        perform(context, false, move |progress| {
            picks.iter().try_for_each(|pick| entry.delete(pick, progress)).map(|()| true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        let has_fields = self.for_rows.as_ref().is_some_and(super::RowFields::has_pattern);
        let has_pattern = has_fields || !self.pattern.is_empty() || !self.exclude.is_empty();
        if self.folder && has_pattern && !self.for_files {
            return Err(Error::invalid("`folder` deletes everything, so it takes no pattern"));
        }
        self.choice().check(context)
    }
}

options! {
    /// Makes a folder and those above it, unless it exists.
    ///
    /// ```
    /// let prepare = samovar::job::entries::CreateFolder::new("out/${day}");
    /// ```
    CreateFolder {}
}

#[async_trait]
impl Entry for CreateFolder {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let path = local_path(&self.path, context)?;
        context.spawn_blocking(move || provide_folder(&path, false).map(|()| true)).await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        local_path(&self.path, context).map(drop)
    }
}

options! {
    /// Writes a text to a file, or makes an empty one.
    ///
    /// ```
    /// use samovar::job::entries::{IfExists, WriteFile};
    ///
    /// let mark = WriteFile::new("out/ready").text("${day}").if_exists(IfExists::Overwrite);
    /// ```
    WriteFile {
        /// What it holds. No line break is added.
        text: String,
        /// By default, UTF-8.
        encoding: String,
        /// What happens if the file is there.
        if_exists: IfExists,
        /// Whether a missing folder is an error. Otherwise it is made.
        needs_folder: bool,
        /// Whether the file is added to the result.
        result: bool,
    }
}

impl WriteFile {
    fn charset(&self, context: &Context) -> Result<Charset> {
        self.if_exists.check(Some(IfExists::Append))?;
        let name = context.expand(&self.encoding)?;
        // These names say the order of the bytes, so no mark has to.
        let has_order = ["le", "be"].iter().any(|it| name.to_lowercase().ends_with(it));
        Charset::new(Some(&*name).filter(|it| !it.is_empty()), has_order.then_some(false))
    }

    fn write(&self, path: &Path, charset: &Charset, mut text: Vec<u8>) -> Result<()> {
        let path = &resolved(path).map_err(failure("write", path))?;
        charset.encode_text(&mut text)?;
        if self.if_exists == IfExists::Append && path.exists() {
            let file = File::options().append(true).open(path);
            return file.and_then(|mut it| it.write_all(&text)).map_err(failure("write", path));
        }
        let bytes = [charset.start(&[])?, text].concat();
        handling::write_whole(path, |file| file.write_all(&bytes).map_err(failure("write", path)))
    }
}

#[async_trait]
impl Entry for WriteFile {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (path, charset) = (local_path(&self.path, context)?, self.charset(context)?);
        let (entry, text) = (self.clone(), context.expand(&self.text)?);
        perform(context, self.result, move |progress| {
            provide_folder(folder_of(&path), entry.needs_folder)?;
            let place = entry.if_exists.place(&path)?;
            if let Some(place) = &place {
                entry.write(place, &charset, text.into_bytes())?;
            }
            progress.files.push(place.unwrap_or(path));
            Ok(true)
        })
        .await
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.charset(context)?;
        local_path(&self.path, context)?;
        context.expand(&self.text).map(drop)
    }
}
