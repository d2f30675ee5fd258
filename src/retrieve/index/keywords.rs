//! BM25 over each passage's title and text, by tantivy.

use std::path::{Path, PathBuf};
use std::result::Result as StdResult;
use std::sync::Arc;
use std::{fs, io};

use tantivy::collector::TopDocs;
use tantivy::directory::error::{DeleteError, LockError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    Directory, DirectoryLock, FileHandle, Lock, MmapDirectory, WatchCallback, WatchHandle, WritePtr,
};
use tantivy::indexer::NoMergePolicy;
use tantivy::query::BooleanQuery;
use tantivy::schema::{FAST, Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, IndexWriter, ReloadPolicy, Searcher, TantivyDocument, TantivyError, Term};

use super::analyzer::{self, Analyzer};
use super::{Ranked, damaged, keep_best};
use crate::data::Passage;
use crate::util::files;
use crate::{Error, Result};

const FOLDER: &str = "keywords";
const WORDS_FIELD: &str = "words";
const NUMBER_FIELD: &str = "number";
/// Terms go to the disk whenever they fill this.
const WRITER_BYTES: usize = 256 << 20;

pub(super) struct Keywords {
    path: PathBuf,
    searcher: Searcher,
    words: Field,
    analyzer: Analyzer,
}

impl Keywords {
    pub fn open(files: &Path, analyzer: Analyzer) -> Result<Self> {
        let path = files.join(FOLDER);
        let open = || -> tantivy::Result<_> {
            let index = Index::open(ReadOnly(MmapDirectory::open(&path)?))?;
            let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
            Ok((reader.searcher(), index.schema().get_field(WORDS_FIELD)?))
        };
        let (searcher, words) = open().map_err(damaged(&path))?;
        Ok(Self { path, searcher, words, analyzer })
    }

    /// The query is built from terms, so no text can be taken for syntax.
    pub fn search(&self, query: &str, top: usize) -> Result<Ranked> {
        let term = |term: &String| Term::from_field_text(self.words, term);
        let query = BooleanQuery::new_multiterms_query(
            self.analyzer.terms(query).iter().map(term).collect(),
        );
        let search = || -> tantivy::Result<_> {
            let mut ranked = Ranked::new();
            let best = TopDocs::with_limit(top).order_by_score();
            for (score, address) in self.searcher.search(&query, &best)? {
                let segment = self.searcher.segment_reader(address.segment_ord);
                let number = segment.fast_fields().u64(NUMBER_FIELD)?.first(address.doc_id);
                ranked.extend(number.map(|number| (number as usize, score)));
            }
            keep_best(&mut ranked, top);
            Ok(ranked)
        };
        search().map_err(damaged(&self.path))
    }
}

pub(super) struct KeywordWriter {
    path: PathBuf,
    writer: IndexWriter,
    words: Field,
    number: Field,
}

impl KeywordWriter {
    pub fn create(files: &Path) -> Result<Self> {
        let path = files.join(FOLDER);
        fs::create_dir(&path).map_err(Error::writing(&path))?;
        let indexing = TextFieldIndexing::default()
            .set_tokenizer(analyzer::NAME)
            .set_index_option(IndexRecordOption::WithFreqs);
        let mut schema = Schema::builder();
        let options = TextOptions::default().set_indexing_options(indexing);
        let words = schema.add_text_field(WORDS_FIELD, options);
        let number = schema.add_u64_field(NUMBER_FIELD, FAST);
        let index = Index::create_in_dir(&path, schema.build()).map_err(writing(&path))?;
        index.tokenizers().register(analyzer::NAME, Analyzer::CURRENT.steps());
        // With one thread and no merging, a corpus is always laid out in the same segments.
        let writer = index.writer_with_num_threads(1, WRITER_BYTES).map_err(writing(&path))?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        Ok(Self { path, writer, words, number })
    }

    pub fn add(&mut self, number: usize, passage: &Passage) -> Result<()> {
        let mut document = TantivyDocument::new();
        document.add_u64(self.number, number as u64);
        for text in passage.title.iter().chain([&passage.text]) {
            document.add_text(self.words, text);
        }
        // The writer's thread tells why it failed, as on a full disk, only to a commit.
        let added = self.writer.add_document(document);
        if let Err(fault) = added {
            let cause = self.writer.commit().err().unwrap_or(fault);
            return Err(writing(&self.path)(cause));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let committed = self.writer.commit().and_then(|_| self.writer.wait_merging_threads());
        committed.map_err(writing(&self.path))?;
        // Tantivy leaves these readable by their owner alone, and an index may be shared.
        for path in ["meta.json", ".managed.json"].map(|name| self.path.join(name)) {
            files::write_text(&path, &fs::read_to_string(&path).map_err(Error::reading(&path))?)?;
        }
        Ok(())
    }
}

fn writing(path: &Path) -> impl Fn(TantivyError) -> Error {
    move |cause| Error::writing(path)(io::Error::other(cause))
}

/// Lets tantivy open an index in a folder that cannot be written to. Its reader would otherwise
/// create a lock file, against a writer that a finished index never has.
#[derive(Clone, Debug)]
struct ReadOnly(MmapDirectory);

fn refusal() -> io::Error {
    io::ErrorKind::ReadOnlyFilesystem.into()
}

impl Directory for ReadOnly {
    fn get_file_handle(&self, path: &Path) -> StdResult<Arc<dyn FileHandle>, OpenReadError> {
        self.0.get_file_handle(path)
    }

    fn exists(&self, path: &Path) -> StdResult<bool, OpenReadError> {
        self.0.exists(path)
    }

    fn atomic_read(&self, path: &Path) -> StdResult<Vec<u8>, OpenReadError> {
        self.0.atomic_read(path)
    }

    fn acquire_lock(&self, _: &Lock) -> StdResult<DirectoryLock, LockError> {
        Ok(Box::new(()).into())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }

    fn delete(&self, path: &Path) -> StdResult<(), DeleteError> {
        Err(DeleteError::IoError { io_error: refusal().into(), filepath: path.to_owned() })
    }

    fn open_write(&self, path: &Path) -> StdResult<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(refusal(), path.to_owned()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(refusal())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }
}
