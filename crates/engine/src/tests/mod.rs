//! Whole-model tests, on the tiny models that `scripts/make_model_fixtures.py` writes.

mod bursts;
mod configs;
mod int8;
mod jobs;
mod learning;
mod loading;
mod parity;
mod ranks;
mod sampling;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::backend::Backend;
use crate::decoder::WeightSource;
use crate::files::TensorFiles;
use crate::passes::Runtime;
use crate::{Config, Model, Options, Result, Sequence, Tuning};

const LORA: Tuning = Tuning::Lora { rank: 3, alpha: 5.0 };

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)
}

/// The name of every model among the fixtures.
fn kinds() -> Vec<&'static str> {
    let folders = std::fs::read_dir(fixture("")).unwrap().map(|it| it.unwrap());
    let models = folders.filter(|it| it.path().join("config.json").exists());
    let mut names: Vec<_> =
        models.map(|it| &*it.file_name().into_string().unwrap().leak()).collect();
    names.sort_unstable();
    assert!(names.len() >= 10);
    names
}

/// A fixture's model; under LoRA, with an adapter whose `B` is not zero.
fn load(kind: &str, options: &Options) -> Model {
    let mut model = Model::load(&fixture(kind), options).unwrap();
    if options.tuning == LORA {
        model.load_parameters(&fixture(kind).join("lora/adapter.safetensors")).unwrap();
    }
    model
}

/// A fixture's model as it is on disk, on any back end.
fn runtime<B: Backend>(backend: &Arc<B>, kind: &str, options: &Options) -> Runtime<B> {
    let config = Config::read(&fixture(kind).join("config.json")).unwrap();
    let source = WeightSource::Files(TensorFiles::of_model(&fixture(kind)).unwrap());
    Runtime::new(Arc::clone(backend), config, &source, options).unwrap()
}

/// A sequence with a gradient for each answer token.
#[derive(Clone, Debug, serde::Deserialize)]
struct Case {
    prompt: Vec<u32>,
    answer: Vec<u32>,
    gradient: Vec<f32>,
}

fn cases() -> Vec<Case> {
    serde_json::from_slice(&std::fs::read(fixture("sequences.json")).unwrap()).unwrap()
}

fn sequences(cases: &[Case]) -> Vec<Sequence<'_>> {
    cases.iter().map(|case| Sequence { prompt: &case.prompt, answer: &case.answer }).collect()
}

fn learn(model: &mut Model, cases: &[Case]) {
    model.learn(&sequences(cases), 0.9, &mut |index, _| cases[index].gradient.clone()).unwrap();
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    match result {
        Ok(_) => panic!("expected a refusal that says {cause:?}"),
        Err(error) => assert!(error.to_string().contains(cause), "{error}"),
    }
}

/// No difference may exceed `tolerance` times the largest expected magnitude.
#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    let limit = tolerance * expected.iter().fold(0.0, |max, value| value.abs().max(max));
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= limit, "{what}[{at}]: {found}, not {expected}");
    }
}
