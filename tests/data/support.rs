use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use kr1::data::{Context, ContextChoice, Dataset, ReadOptions, Row, read};
use tempfile::TempDir;

/// A file in a folder of its own, which goes when this does.
pub struct Scratch {
    pub folder: TempDir,
    pub path: PathBuf,
}

impl Scratch {
    pub fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, content).unwrap();
        Self { folder, path }
    }

    pub fn of_rows(rows: &[Row]) -> Self {
        Self::new("rows.json", serde_json::to_string(rows).unwrap())
    }

    pub fn read(&self) -> Dataset {
        read(&self.path, &ReadOptions::default()).unwrap()
    }

    /// The message of the input error that reading gives.
    pub fn error(&self) -> String {
        match read(&self.path, &ReadOptions::default()) {
            Err(kr1::Error::Input(message)) => message,
            other => panic!("expected an input error, got {other:?}"),
        }
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One text as different programs save it.
pub fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{text}");
    let (start, end) = text.as_bytes().split_at(text.len() / 2);
    vec![
        text.into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(marked.as_bytes()),
        marked.into_bytes(),
        [gzip(start), gzip(end)].concat(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        format!("\n{}", text.replace('\n', "\n\n  \n")).into(),
        text.trim_end().into(),
    ]
}

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/samples").join(name)
}

pub fn read_with(path: &Path, context: ContextChoice) -> Dataset {
    let mut options = ReadOptions::default();
    options.context = context;
    read(path, &options).unwrap()
}

pub fn texts(row: &Row) -> Vec<&str> {
    row.passages.iter().map(|passage| passage.text.as_str()).collect()
}

pub fn count(rows: &[Row], context: Context) -> usize {
    rows.iter().filter(|row| row.context == Some(context)).count()
}

/// What a run of `kr1 data` left.
pub struct Outcome {
    pub code: Option<i32>,
    pub rows: Vec<Row>,
    pub notes: String,
}

/// `kr1 data SUBCOMMAND FILE`, in the file's folder.
pub fn command(subcommand: &str, file: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kr1"));
    command.args([OsStr::new("data"), OsStr::new(subcommand), file.as_os_str()]);
    command.current_dir(file.parent().unwrap());
    command
}

pub fn run(subcommand: &str, file: &Path, flags: &str) -> Outcome {
    let output = command(subcommand, file).args(flags.split_whitespace()).output().unwrap();
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    Outcome {
        code: output.status.code(),
        rows: rows.map(Result::unwrap).collect(),
        notes: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in: {text}");
}
