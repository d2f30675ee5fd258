//! Streams the passages of a corpus: which files are read, and which of them the owner trusts.
//!
//! `formats` picks each file's reader. A reader of documents fills an `outline`, which is cut into
//! passages. To add a kind of document, write its reader and list it in `formats::READERS`.

mod formats;
mod html;
mod markdown;
mod office;
mod outline;
mod pdf;
mod pdf_layout;
mod records;
mod rst;
mod table;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use walkdir::WalkDir;

pub(crate) use self::formats::is_table;
pub(super) use self::records::passage_in;
use crate::data::Passage;
use crate::util::console::note;
use crate::util::files::LOCK_FILE;
use crate::{Error, Result};

/// How many of the files skipped for one reason are named.
const NAMED: usize = 10;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Passage) -> Result<()>;

/// Files and folders, and what their owner vouches for.
#[derive(Default)]
pub(crate) struct Corpus {
    pub paths: Vec<PathBuf>,
    /// Globs of the files and folders whose passages are all trusted.
    pub trusted: Vec<String>,
    /// Globs of those whose records may mark themselves as trusted.
    pub trust_records: Vec<String>,
}

impl From<&Path> for Corpus {
    /// With nothing trusted.
    fn from(path: &Path) -> Self {
        Self { paths: vec![path.to_owned()], ..Self::default() }
    }
}

impl Corpus {
    pub(super) fn name(&self) -> String {
        self.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")
    }

    /// Calls `visit` on each passage, and notes what was skipped.
    pub(super) fn for_each_passage(&self, visit: Visit) -> Result<()> {
        let real = |path: &PathBuf| fs::canonicalize(path).ok();
        let mut walk = Walk {
            roots: self.paths.iter().filter_map(real).collect(),
            trusted: Globs::new("--trusted", &self.trusted)?,
            trust_records: Globs::new("--trust-records", &self.trust_records)?,
            seen: HashSet::new(),
            links: VecDeque::new(),
            skipped: BTreeMap::new(),
        };
        for path in &self.paths {
            let is_only_folder = self.paths.len() == 1 && path.is_dir();
            let name = path.file_name().map_or(&**path, Path::new);
            let source = if is_only_folder { PathBuf::new() } else { name.to_owned() };
            walk.read(&File { path: path.clone(), source, is_named: true }, visit)?;
        }
        // Links come last, so that a file is known, and trusted, by its own path.
        while let Some(link) = walk.links.pop_front() {
            match fs::canonicalize(&link.path) {
                Ok(target) if walk.roots.iter().any(|root| target.starts_with(root)) => {
                    walk.read(&link, visit)?
                }
                Ok(_) => walk.skip(
                    "a link that leads out of the folder; to index its target, name that too",
                    &link,
                ),
                Err(cause) => walk.skip(&cause.to_string(), &link),
            }
        }
        for (reason, (count, names)) in &walk.skipped {
            let more = if *count > names.len() { ", ..." } else { "" };
            note(&format!("{count} skipped: {reason} ({}{more})", names.join(", ")));
        }
        walk.trusted.check_all_matched(self).and(walk.trust_records.check_all_matched(self))
    }
}

/// A file or a folder of the corpus.
struct File {
    /// Starts as the owner typed it.
    path: PathBuf,
    /// Within the corpus.
    source: PathBuf,
    /// Whether the owner named it, and not only a folder above it.
    is_named: bool,
}

impl File {
    /// Written the same way on every system.
    fn name(&self) -> String {
        let shown = if self.source == Path::new("") { &self.path } else { &self.source };
        shown.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
    }

    fn descendant(&self, path: &Path) -> Self {
        let within = path.strip_prefix(&self.path).unwrap_or(path);
        let is_named = self.is_named && within == Path::new("");
        Self { path: path.to_owned(), source: self.source.iter().chain(within).collect(), is_named }
    }
}

struct Walk {
    /// Where links may lead. What is indexed gets served.
    roots: Vec<PathBuf>,
    trusted: Globs,
    trust_records: Globs,
    /// The real paths of what has been read.
    seen: HashSet<PathBuf>,
    links: VecDeque<File>,
    /// For each reason, a count and the first few names.
    skipped: BTreeMap<String, (usize, Vec<String>)>,
}

impl Walk {
    /// Reads a file, or all under a folder, by name. The links in it are left for later.
    fn read(&mut self, top: &File, visit: Visit) -> Result<()> {
        let mut entries = WalkDir::new(&top.path).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let file = top.descendant(error.path().unwrap_or(&top.path));
                    self.skip(&std::io::Error::from(error).kind().to_string(), &file);
                    continue;
                }
            };
            let file = top.descendant(entry.path());
            let is_link = entry.depth() > 0 && entry.path_is_symlink();
            let is_folder = !is_link && file.path.is_dir();
            let real = fs::canonicalize(&file.path).unwrap_or_else(|_| file.path.clone());
            let reason = if !file.is_named && entry.file_name().as_encoded_bytes().starts_with(b".")
            {
                Some("hidden")
            } else if !file.is_named && file.path.join(LOCK_FILE).exists() {
                Some("an index, a run or an audit")
            } else {
                (!is_link && self.seen.contains(&real)).then_some("already read by another path")
            };
            if let Some(reason) = reason {
                if is_folder {
                    entries.skip_current_dir();
                }
                self.skip(reason, &file);
            } else if is_link {
                self.links.push_back(file);
            } else if is_folder || self.read_file(&file, visit)? {
                self.seen.insert(real);
            }
        }
        Ok(())
    }

    /// Returns whether the file could be read.
    fn read_file(&mut self, file: &File, visit: Visit) -> Result<bool> {
        let name = file.name();
        let (is_trusted, trusts_records) =
            (self.trusted.matches(file), self.trust_records.matches(file));
        let mut has_ignored_marks = false;
        let mut visit = |mut passage: Passage| {
            has_ignored_marks |= passage.trusted && !is_trusted && !trusts_records;
            passage.trusted = is_trusted || passage.trusted && trusts_records;
            visit(passage)
        };
        // A file of records may be larger than memory, so one that is named is streamed.
        if file.is_named && formats::is_streamed(&file.path) {
            records::read_file(&file.path, &mut visit)?.iter().for_each(|text| note(text));
        } else {
            match formats::passages(&file.path, &name) {
                Ok(passages) => passages.into_iter().try_for_each(visit)?,
                Err(reason) => {
                    self.skip(&reason, file);
                    return Ok(false);
                }
            }
        }
        if has_ignored_marks {
            note(&format!(
                "{name}: its records mark themselves as trusted, which counts only if `kr1 index \
                 --trust-records` names the file"
            ));
        }
        Ok(true)
    }

    fn skip(&mut self, reason: &str, file: &File) {
        let (count, names) = self.skipped.entry(reason.to_owned()).or_default();
        *count += 1;
        if names.len() < NAMED {
            names.push(file.name());
        }
    }
}

/// The patterns of one flag, each with whether it has matched anything yet.
struct Globs {
    flag: &'static str,
    patterns: Vec<(Pattern, bool)>,
}

impl Globs {
    fn new(flag: &'static str, globs: &[String]) -> Result<Self> {
        let mut patterns = Vec::new();
        for glob in globs {
            let pattern = Pattern::new(glob.trim_start_matches("./").trim_end_matches('/'))
                .map_err(|cause| Error::Input(format!("{flag} {glob:?}: {}", cause.msg)))?;
            patterns.push((pattern, false));
        }
        Ok(Self { flag, patterns })
    }

    /// A pattern names a file or a folder above it, from inside the corpus or as it was typed.
    /// Nothing that the file says has a part in this.
    fn matches(&mut self, file: &File) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let typed = file.path.strip_prefix(".").unwrap_or(&file.path);
        let paths = || {
            let typed = typed.ancestors().take(file.source.iter().count() + 1);
            file.source.ancestors().chain(typed).filter(|path| *path != Path::new(""))
        };
        let mut any = false;
        for (pattern, has_matched) in &mut self.patterns {
            if paths().any(|path| pattern.matches_path_with(path, options)) {
                (*has_matched, any) = (true, true);
            }
        }
        any
    }

    /// A pattern that matched nothing is most likely mistyped, and would go unnoticed.
    fn check_all_matched(&self, corpus: &Corpus) -> Result<()> {
        match self.patterns.iter().find(|(_, has_matched)| !has_matched) {
            Some((pattern, _)) => Err(Error::Input(format!(
                "{} {:?} matches no document of {}; `*` stays within a folder, and `**/` crosses folders",
                self.flag,
                pattern.as_str(),
                corpus.name()
            ))),
            None => Ok(()),
        }
    }
}
