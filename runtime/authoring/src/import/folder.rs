//! An imported handler's folder.
//!
//! Invariant: a file is replaced only while it is what an earlier import wrote.

use std::{collections::BTreeMap, fs, io, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use similar::TextDiff;
use writgate_config::files::{self, Readers};
use writgate_core::{digest::Digest, text::visible_lines};
use writgate_import::{Imported, Options};
use writgate_problem::{CommandCode, FileResult, Problem};

const RECORD: &str = "import.toml";
const RECORD_HEAD: &str =
    "# How this was imported, so that importing it again keeps the options and notices edits.\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Created,
    /// The description gives what it gave before. Any edits stay.
    Unchanged,
    Updated,
    /// A file that would change has been edited, so nothing was written.
    Edited,
    /// It cannot be imported.
    Skipped,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Record {
    options: Options,
    /// Of each file as it was written.
    digests: BTreeMap<String, Digest>,
}

pub(super) struct Folder {
    pub path: PathBuf,
    record: Record,
}

impl Folder {
    pub(super) fn open(path: PathBuf) -> Result<Self, Problem> {
        let mut folder = Self { path, record: Record::default() };
        if let Some(text) = folder.read(RECORD)? {
            folder.record = toml::from_str(&text).map_err(|error| {
                let file = folder.path.join(RECORD);
                Problem::bad_input(CommandCode::File, error.message()).at(
                    &file,
                    &text,
                    error.span().unwrap_or_default(),
                )
            })?;
        }
        Ok(folder)
    }

    pub(super) fn options(&self) -> &Options {
        &self.record.options
    }

    /// With the line ends that were written, whatever a checkout has made of them.
    fn read(&self, file: &str) -> Result<Option<String>, Problem> {
        let path = self.path.join(file);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|text| Some(text.replace("\r\n", "\n"))).or_cannot("read", &path),
        }
    }

    /// Also returns the difference. The files go together, so one that must stay holds back all.
    pub(super) fn update(
        &self,
        imported: &Imported,
        options: Options,
    ) -> Result<(State, String), Problem> {
        let (mut changed, mut difference, mut is_edited) = (Vec::new(), String::new(), false);
        let mut is_new = true;
        for (file, text) in &imported.files {
            let (present, before) = (self.read(file)?, self.record.digests.get(*file));
            is_new &= present.is_none();
            let is_current = |it: &String| it == text || before == Some(&Digest::of(text));
            if present.as_ref().is_some_and(is_current) {
                continue;
            }
            if let Some(present) = &present {
                is_edited |= before != Some(&Digest::of(present));
                let name = self.path.join(file).display().to_string();
                let diff =
                    TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(present, text);
                let diff =
                    diff.unified_diff().context_radius(2).header(&name, "imported now").to_string();
                difference += &visible_lines(&diff);
            }
            changed.push((*file, text));
        }
        if is_edited {
            return Ok((State::Edited, difference));
        }
        for (file, text) in &changed {
            self.write(file, text)?;
        }
        let digests =
            imported.files.iter().map(|(file, text)| (file.to_string(), Digest::of(text)));
        let record = Record { options, digests: digests.collect() };
        if record != self.record {
            let text = toml::to_string(&record)
                .map_err(|error| Problem::other(CommandCode::Error, error))?;
            self.write(RECORD, &format!("{RECORD_HEAD}{text}"))?;
        }
        let state = match (is_new, changed.is_empty()) {
            (true, _) => State::Created,
            (_, true) => State::Unchanged,
            _ => State::Updated,
        };
        Ok((state, difference))
    }

    fn write(&self, file: &str, text: &str) -> Result<(), Problem> {
        let path = self.path.join(file);
        files::create_folder(files::folder_of(&path), Readers::Anyone)?;
        // Not synced: thousands are written at once, and each can be written again.
        fs::write(&path, text).or_cannot("write", &path)
    }
}
