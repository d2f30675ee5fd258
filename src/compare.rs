//! Trains several methods over several seeds from one starting model, and sets them side by side.
//!
//! Every run is an ordinary run folder under `runs/`, so a comparison resumes run by run, and a
//! new method or seed reuses all that is finished.

use std::path::{Path, PathBuf};

use crate::config::method::{Learning, UntrainedBaseline, is_untrained_system};
use crate::config::{Settings, ValidationSettings};
use crate::data::Row;
use crate::eval::{
    Evaluation, Evaluator, ExtraSystems, Models, System, TrainedOn, are_same_rows, rows_behind,
};
use crate::report::{Report, TrainingCurve, about, model_name};
use crate::run::Run;
use crate::search::rollouts::Rollouts;
use crate::train::trainer::Trainer;
use crate::train::{self, RewardCommand};
use crate::util::console::note;
use crate::util::files;
use crate::{Error, Result};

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
    /// Empty unless a file was named.
    pub validation: &'a [Row],
    /// For the methods that learn from rewards.
    pub reward_command: Option<RewardCommand>,
    pub seeds: u64,
    pub folder: &'a Path,
}

/// All that a comparison found.
#[derive(Default)]
pub(crate) struct Compared {
    title: String,
    sets: Vec<Evaluation>,
    curves: Vec<TrainingCurve>,
    about: Vec<(String, String)>,
    wrong_share: Option<f64>,
}

impl Compared {
    pub fn report(&self) -> Report<'_> {
        Report::new(&self.title, &self.sets, &self.curves, self.wrong_share, &self.about)
            .with_average()
    }
}

/// The test sets of each training set: all of them for a single one, otherwise one each.
pub(crate) fn pair<'a>(train: &'a [Set], test: &'a [Set]) -> Result<Vec<(&'a Set, Vec<&'a Set>)>> {
    match train {
        [only] => Ok(vec![(only, without_repeats(test))]),
        _ if train.len() == test.len() => {
            Ok(train.iter().zip(test).map(|(train, test)| (train, vec![test])).collect())
        }
        _ => Err(Error::Input(format!(
            "{} training files do not pair with {} test files; give one, or one for each",
            train.len(),
            test.len()
        ))),
    }
}

/// A set that came twice would count twice in the average.
fn without_repeats(sets: &[Set]) -> Vec<&Set> {
    let mut distinct: Vec<&Set> = Vec::new();
    for set in sets {
        match distinct.iter().find(|earlier| are_same_rows(&earlier.rows, &set.rows)) {
            Some(earlier) => note(&format!(
                "{} has the same rows as {}, and is left out.",
                set.path.display(),
                earlier.path.display()
            )),
            None => distinct.push(set),
        }
    }
    distinct
}

impl Comparison<'_> {
    pub fn run(&self, pairs: &[(&Set, Vec<&Set>)]) -> Result<Compared> {
        let methods = self.trained_methods()?;
        self.check_reward_command(&methods)?;
        let kinds = methods.iter().map(|method| method.recipe().rollout);
        let kinds = kinds.chain(self.baselines().into_iter().map(UntrainedBaseline::rollout));
        let rollouts = Rollouts::open(kinds, self.settings)?;
        if !files::is_vacant(self.folder) && !self.folder.join(RUNS).is_dir() {
            let folder = self.folder.display();
            return Err(Error::Input(format!(
                "{folder} holds something other than a comparison; choose another --out"
            )));
        }
        let _lock = files::lock(self.folder)?;
        let mut compared =
            Compared { wrong_share: self.settings.wrong_share, ..Compared::default() };
        for (train, tests) in pairs {
            self.run_on(train, tests, &methods, &rollouts, &mut compared)?;
        }
        let report = compared.report();
        report.write_tables(&self.folder.join("tables"))?;
        files::write_json(&self.folder.join("results.json"), &report.json())?;
        let page = self.folder.join("report.html");
        report.write_html(&page)?;
        note(&format!("Report: {}", page.display()));
        Ok(compared)
    }

    fn reward_command_for(&self, method: &Settings) -> Option<RewardCommand> {
        self.reward_command.clone().filter(|_| method.recipe().learning == Learning::Reinforcement)
    }

    fn check_reward_command(&self, methods: &[Settings]) -> Result<()> {
        if self.reward_command.is_none() {
            return Ok(());
        }
        let without = methods.iter().filter(|method| self.reward_command_for(method).is_none());
        let names: Vec<String> = without.map(Settings::system_name).collect();
        if names.len() == methods.len() {
            let problem = "none of the --methods learns from rewards; leave --reward-command out";
            return Err(Error::Input(problem.to_owned()));
        }
        for name in names {
            note(&format!(
                "warning: {name} learns from no rewards, and takes no notice of --reward-command"
            ));
        }
        Ok(())
    }

    fn baselines(&self) -> Vec<UntrainedBaseline> {
        self.methods.iter().filter_map(|name| UntrainedBaseline::named(name)).collect()
    }

    fn trained_methods(&self) -> Result<Vec<Settings>> {
        let mut methods: Vec<Settings> = Vec::new();
        for name in self.methods {
            if !is_untrained_system(name)
                && methods.iter().all(|method| method.system_name() != *name)
            {
                methods.push(self.settings.with_method(name)?);
            }
        }
        Ok(methods)
    }

    fn run_on(
        &self,
        train: &Set,
        tests: &[&Set],
        methods: &[Settings],
        rollouts: &Rollouts,
        compared: &mut Compared,
    ) -> Result<()> {
        let runs = self.folder.join(RUNS).join(&train.name);
        let train_file = Some(train.path.clone());
        let (rows, mut validation) = train::hold_out(&train.rows, self.validation, self.settings)?;
        let mut settings = Settings { train_file: train_file.clone(), ..self.settings.clone() };
        (settings.train.steps, settings.validation) = (0, ValidationSettings::default());
        settings.validation.share = 0.0;
        let start = runs.join(START);
        Trainer::new(settings).resume(true).run(&rows, &start)?;

        let (start_run, first) = (Run::open(&start)?, compared.sets.len());
        compared.title = format!("Methods compared on {}", model_name(&start_run));
        compared.about = about(&start_run);
        if validation.is_empty() {
            // An untrained baseline has never seen the training rows, so they can tune it.
            validation = train::at_most(&rows, self.settings);
        }
        let evaluated = self.settings.after_training();
        let extras = ExtraSystems { baselines: self.baselines(), validation, guard: None };
        let mut evaluator =
            Evaluator::new(&evaluated, Models::local(Some(&start_run), rollouts.clone()));
        let published = evaluator.probe_published();
        let trained = [rows_behind(&self.settings.model)?, train.rows.clone()].concat();
        for test in tests {
            let (rows, trained_on) = TrainedOn::leave_out(&test.rows, &trained);
            let systems = evaluator.untrained(&rows, &extras)?;
            compared
                .sets
                .push(Evaluation { trained_on, ..Evaluation::new(&test.name, &rows, systems) });
        }
        // Training needs the memory.
        drop(evaluator);
        for (method, seed) in
            methods.iter().flat_map(|it| (0..self.seeds).map(move |seed| (it, seed)))
        {
            let seed = self.settings.seed + seed;
            let folder = runs.join(method.system_name()).join(format!("seed-{seed}"));
            note(&format!("Run {}", folder.display()));
            let settings = Settings { seed, train_file: train_file.clone(), ..method.clone() };
            Trainer::new(settings)
                .resume(true)
                .validate_on(self.validation)
                .reward_command(self.reward_command_for(method))
                .share_start(&start)
                .run(&train.rows, &folder)?;

            let run = Run::open(&folder)?;
            let mut evaluator =
                Evaluator::new(&evaluated, Models::local(Some(&run), rollouts.clone()));
            for set in &mut compared.sets[first..] {
                let system = evaluator.trained(&run, &set.rows)?;
                match set.systems.iter_mut().find(|earlier| earlier.name == system.name) {
                    Some(earlier) => earlier.runs.extend(system.runs),
                    None => {
                        let costs = evaluator.costs(&run, published.clone())?;
                        set.systems.push(System { costs, ..system });
                    }
                }
            }
            compared
                .curves
                .push(TrainingCurve { set: train.name.clone(), ..TrainingCurve::of(&run)? });
        }
        Ok(())
    }
}
