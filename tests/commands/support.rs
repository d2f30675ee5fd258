use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;

use serde_json::{Value, json};

/// Settings under which a model of 24 dimensions learns one-letter answers in a moment.
const CONFIG: &str = r#"
model = "model"
prompt = { style = "direct", instruction = "", context = "{passages}" }
sampling = { parametric = 4, contextual = 4, max_tokens = 3 }
train = { steps = 4, questions = 5, learning_rate = 0.003, schedule = "constant" }
warmup = { when = "always", steps = 20, learning_rate = 0.02 }
tuning = { rank = 4, alpha = 8 }
"#;

/// A folder with `model/`, `tiny.toml` and twelve rows in `rows.jsonl`.
pub struct Project(tempfile::TempDir);

pub struct Outcome {
    pub code: Option<i32>,
    pub out: String,
    pub notes: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), notes: text(output.stderr) }
    }

    /// Expects this exit code, and notes that hold each of `parts`.
    #[track_caller]
    pub fn assert(self, code: i32, parts: &[&str]) -> Self {
        let has_parts = parts.iter().all(|part| self.notes.contains(part));
        assert!(self.code == Some(code) && has_parts, "{:?}: {}", self.code, self.notes);
        self
    }
}

/// Each file's path within the folder, and its bytes.
pub fn files_under(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let files =
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    files
        .map(|it| (it.strip_prefix(root).unwrap().display().to_string(), fs::read(&it).unwrap()))
        .collect()
}

impl Project {
    pub fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        fs::create_dir(project.path("model")).unwrap();
        for source in ["crates/engine/fixtures/qwen2", "tests/fixtures/chatml"] {
            for file in
                fs::read_dir(root.join(source)).unwrap().flatten().filter(|it| it.path().is_file())
            {
                fs::copy(file.path(), project.path("model").join(file.file_name())).unwrap();
            }
        }
        let row = |at: usize| {
            let (answer, is_wrong) = (["x", "y"][at % 2], at % 4 >= 2);
            let claim = ["x", "y"][(at + usize::from(is_wrong)) % 2];
            let context = if is_wrong { "wrong" } else { "correct" };
            let row = json!({"id": at, "question": format!("{at}?"), "answers": [answer],
                "passages": [{"text": claim}], "context": context});
            format!("{row}\n")
        };
        project.write("rows.jsonl", &(0..12).map(row).collect::<String>());
        project.write("tiny.toml", CONFIG);
        project
    }

    /// Takes the direct style out of `tiny.toml`.
    pub fn leave_the_style_natural(&self) {
        self.write("tiny.toml", &CONFIG.replace("style = \"direct\", ", ""));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn weights(&self, run: &str, step: usize) -> Vec<u8> {
        fs::read(self.path(&format!("{run}/checkpoints/step-{step}/parameters.safetensors")))
            .unwrap()
    }

    /// Runs `kr1` with arguments that hold no spaces. Unless `variables` say otherwise, it is offline.
    pub fn run_with(&self, arguments: &str, variables: &[(&str, &str)]) -> Outcome {
        self.run_under("", arguments, variables)
    }

    /// The same, started by a program such as `mpirun`.
    pub fn run_under(
        &self,
        launcher: &str,
        arguments: &str,
        variables: &[(&str, &str)],
    ) -> Outcome {
        Outcome::of(self.command(launcher, arguments).envs(variables.iter().copied()))
    }

    pub fn command(&self, launcher: &str, arguments: &str) -> Command {
        let mut words = launcher.split_whitespace().chain([env!("CARGO_BIN_EXE_kr1")]);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env_clear()
            .envs([("HF_HUB_OFFLINE", "1"), ("CUDA_VISIBLE_DEVICES", "")])
            .env("HF_HOME", self.path("cache"));
        command
    }

    /// Runs `kr1` as on a disk with no room for a file of more than so many blocks of 512 bytes.
    #[cfg(unix)]
    pub fn run_short_of_room(&self, blocks: usize, arguments: &str) -> Outcome {
        let script = tempfile::NamedTempFile::new().unwrap();
        fs::write(&script, format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"")).unwrap();
        self.run_under(&format!("/bin/sh {}", script.path().display()), arguments, &[])
    }

    pub fn metrics_without_times(&self, run: &str) -> Vec<Value> {
        let mut lines = self.lines(&format!("{run}/metrics.jsonl"));
        lines.iter_mut().for_each(|line| line["seconds"] = Value::Null);
        lines
    }

    /// Writes a file, and the folders above it.
    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Zeroes 4 KiB near a file's end, as a failing disk would.
    pub fn damage(&self, name: &str) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        let end = bytes.len() - 64;
        bytes[end - 4096..end].fill(0);
        self.save(name, bytes);
    }

    pub fn copy_fixture(&self, fixture: &str, name: &str) {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
        for (within, bytes) in files_under(&root) {
            self.save(&format!("{name}/{within}"), bytes);
        }
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Outcome {
        let outcome = self.run_with(arguments, &[]);
        assert_eq!(outcome.code, Some(0), "{}", outcome.notes);
        outcome
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json")).out).unwrap()
    }

    #[track_caller]
    pub fn train(&self, arguments: &str) -> Outcome {
        self.ok(&format!("train --config tiny.toml --data rows.jsonl {arguments}"))
    }

    /// Expects exit code 2, no result, and a message that holds each of `causes`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, causes: &[&str]) {
        let Outcome { code, out, notes } = self.run_with(arguments, &[]);
        assert_eq!((code, out.as_str()), (Some(2), ""), "{notes}");
        assert!(causes.iter().all(|cause| notes.contains(cause)), "{notes}");
    }
}

/// What `ask` gives for each of so many clients, which all start at the same moment.
pub fn all_at_once<T: Send>(clients: usize, ask: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(clients);
    let client = &|number| {
        start.wait();
        ask(number)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..clients).map(|it| scope.spawn(move || client(it))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
