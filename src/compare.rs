//! Trains several methods over several seeds from one starting model, and sets them side by side.
//!
//! Every run is an ordinary run folder under `runs/`, so a comparison resumes run by run, and a
//! new method or seed reuses all that is finished.

use std::path::{Path, PathBuf};

use crate::console::note;
use crate::data::Row;
use crate::eval::{Evaluation, Examiner};
use crate::report::{Curve, Report};
use crate::run::{Run, files};
use crate::{Error, Result, Settings, Trainer};

/// The baselines that every comparison has, and the one that must be asked for.
const ALWAYS_SHOWN: [&str; 2] = ["query-only", "rag"];
const CHAIN_OF_THOUGHT: &str = "cot";
const RUNS: &str = "runs";
/// No variant's name starts so.
const START: &str = "_start";

/// A data file's rows under the name that tables give them.
pub(crate) struct Set {
    pub name: String,
    pub path: PathBuf,
    pub rows: Vec<Row>,
}

pub(crate) struct Comparison<'a> {
    pub settings: &'a Settings,
    pub methods: &'a [String],
    pub seeds: u64,
    pub folder: &'a Path,
}

/// All that a comparison found.
#[derive(Default)]
pub(crate) struct Findings {
    sets: Vec<Evaluation>,
    curves: Vec<Curve>,
    about: Vec<(String, String)>,
    wrong_share: Option<f64>,
}

impl Findings {
    pub fn report(&self) -> Report<'_> {
        Report::new(
            "Comparison of methods",
            &self.sets,
            &self.curves,
            self.wrong_share,
            &self.about,
        )
    }
}

/// The test sets of each training set: all of them for a single one, otherwise one each.
pub(crate) fn pair<'a>(train: &'a [Set], test: &'a [Set]) -> Result<Vec<(&'a Set, &'a [Set])>> {
    match train {
        [only] => Ok(vec![(only, test)]),
        _ if train.len() == test.len() => Ok(train.iter().zip(test.chunks(1)).collect()),
        _ => Err(Error::Input(format!(
            "{} training files do not pair with {} test files; give one, or one for each",
            train.len(),
            test.len()
        ))),
    }
}

impl Comparison<'_> {
    pub fn run(&self, pairs: &[(&Set, &[Set])]) -> Result<Findings> {
        let methods = self.trained_methods()?;
        if !files::is_vacant(self.folder) && !self.folder.join(RUNS).is_dir() {
            let folder = self.folder.display();
            return Err(Error::Input(format!(
                "{folder} holds something other than a comparison; choose another --out"
            )));
        }
        let _lock = files::lock(self.folder)?;
        let mut findings =
            Findings { wrong_share: self.settings.wrong_share, ..Findings::default() };
        for (train, tests) in pairs {
            self.run_on(train, tests, &methods, &mut findings)?;
        }
        let report = findings.report();
        report.write_tables(&self.folder.join("tables"))?;
        files::write_json(&self.folder.join("results.json"), &report.json())?;
        let page = self.folder.join("report.html");
        report.write_html(&page)?;
        note(&format!("Report: {}", page.display()));
        Ok(findings)
    }

    fn trained_methods(&self) -> Result<Vec<Settings>> {
        let mut methods: Vec<Settings> = Vec::new();
        for name in self.methods {
            let is_baseline = name == CHAIN_OF_THOUGHT || ALWAYS_SHOWN.contains(&name.as_str());
            if !is_baseline && methods.iter().all(|method| method.system_name() != *name) {
                methods.push(self.settings.with_method(name)?);
            }
        }
        Ok(methods)
    }

    fn run_on(
        &self,
        train: &Set,
        tests: &[Set],
        methods: &[Settings],
        findings: &mut Findings,
    ) -> Result<()> {
        let runs = self.folder.join(RUNS).join(&train.name);
        let train_file = Some(train.path.clone());
        let mut settings = Settings { train_file: train_file.clone(), ..self.settings.clone() };
        settings.train.steps = 0;
        let start = runs.join(START);
        Trainer::new(settings).resume(true).run(&train.rows, &start)?;

        let (start_run, first) = (Run::open(&start)?, findings.sets.len());
        let with_cot = self.methods.iter().any(|name| name == CHAIN_OF_THOUGHT);
        for test in tests {
            let systems =
                Examiner::new(self.settings, Some(&start_run)).baselines(&test.rows, with_cot)?;
            findings.sets.push(Evaluation {
                name: test.name.clone(),
                rows: test.rows.clone(),
                systems,
            });
        }
        for (method, seed) in
            methods.iter().flat_map(|it| (0..self.seeds).map(move |seed| (it, seed)))
        {
            let seed = self.settings.seed + seed;
            let folder = runs.join(method.system_name()).join(format!("seed-{seed}"));
            note(&format!("Run {}", folder.display()));
            let settings = Settings { seed, train_file: train_file.clone(), ..method.clone() };
            Trainer::new(settings).resume(true).share_start(&start).run(&train.rows, &folder)?;

            let run = Run::open(&folder)?;
            let mut examiner = Examiner::new(self.settings, Some(&run));
            for set in &mut findings.sets[first..] {
                let system = examiner.trained(&set.rows)?;
                match set.systems.iter_mut().find(|earlier| earlier.name == system.name) {
                    Some(earlier) => earlier.runs.extend(system.runs),
                    None => set.systems.push(system),
                }
            }
            findings.curves.push(Curve { set: train.name.clone(), ..run.curve()? });
            if findings.about.is_empty() {
                findings.about = run.about();
            }
        }
        Ok(())
    }
}
