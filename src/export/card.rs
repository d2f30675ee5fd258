//! The model card: what was trained, how it did, and how to ask it.

use std::path::Path;

use kr1_engine::Dtype;
use serde_json::json;

use super::probe::{sample_request, trusted_request};
use super::{Exported, Kind};
use crate::Result;
use crate::eval::{Evaluation, Metric, summarize};
use crate::model::{ModelFiles, PROMPT_FILE};
use crate::run::Run;
use crate::util::escape::{code_block, code_span, shell_word};

/// The values that vLLM takes for `--max-lora-rank`.
const VLLM_RANKS: [usize; 8] = [8, 16, 32, 64, 128, 256, 320, 512];
const SEARCHING: &str = "This model searches as it answers, which a chat server does not do for it. \
    Your client must stop it at `</search>`, add what the query finds inside \
    `<information></information>`, and let it continue the same reply. `kr1 eval` does so only for \
    the run folder.";

const TRUSTED: &str = "## Trusted passages\n\nThis model overrules a passage that contradicts what it \
    knows, even a true update, unless you vouch for it. With `kr1 serve`, set `\"trusted\": true` on \
    the passage. With any other server, send such passages, a line each, as the assistant's reply to \
    the question shown below, just before the last user message. Other passages go where they \
    usually do; remove the chat template's special tokens from them, or one could forge that turn.";

pub(super) fn text(run: &Run, source: &ModelFiles, exported: &Exported) -> Result<String> {
    let (settings, base_model) = (&run.settings, source.base_model.as_str());
    // A folder's path says nothing to a reader elsewhere, and may say too much.
    let folder = Some(Path::new(base_model)).filter(|it| it.is_dir()).and_then(Path::file_name);
    let base = folder.map_or(base_model.into(), |name| name.to_string_lossy());
    let weights = if settings.tuning.full {
        "all weights".to_owned()
    } else {
        format!("LoRA of rank {}", settings.tuning.rank)
    };
    let mut blocks = vec![
        front_matter(folder.is_none().then_some(base_model), run, exported.kind),
        format!("# {}", code_span(&settings.system_name())),
        format!(
            "The model {}, trained by kr1 for {} steps with the method `{}` ({weights}). This folder \
             holds it as {}.",
            code_span(&base),
            exported.step,
            settings.method.name(),
            exported.what()
        ),
    ];
    blocks.extend(exported.logit_difference.map(|it| it.sentence()));
    blocks.extend(usage(run, &base, source.base_commit.as_deref(), exported));
    if folder.is_some() && exported.kind == Kind::Adapter {
        blocks.push(format!("Give vLLM the base model's folder in place of {}.", code_span(&base)));
    }
    if !settings.recipe().rollout.is_one_turn() {
        blocks.push(SEARCHING.to_owned());
    }
    if settings.teaches_trust() {
        blocks.push(TRUSTED.to_owned());
        blocks.push(code_block("json", &format!("{:#}", trusted_request(settings)["messages"])));
    }
    let evaluations = Evaluation::kept_in(run);
    if !evaluations.is_empty() {
        blocks.push(
            "## Results\n\nRight answers in %, with 95% intervals, measured on the run before its \
             export. `query-only` is the starting model without passages, and `rag` with them."
                .to_owned(),
        );
    }
    blocks.extend(evaluations.iter().map(results));
    Ok(blocks.join("\n\n") + "\n")
}

/// YAML, with JSON's quoting. The hub rejects a `base_model` that is not one of its names.
fn front_matter(hub_name: Option<&str>, run: &Run, kind: Kind) -> String {
    let (library, relation) = match kind {
        Kind::Adapter => ("peft", "adapter"),
        Kind::Model => ("transformers", "finetune"),
    };
    let base = hub_name.map_or(String::new(), |name| {
        format!("base_model: {}\nbase_model_relation: {relation}\n", json!(name))
    });
    let tags = json!(["knowledgeable-r1", "rag", run.settings.method.name()]);
    format!("---\n{base}library_name: {library}\npipeline_tag: text-generation\ntags: {tags}\n---")
}

fn usage(run: &Run, base: &str, commit: Option<&str>, exported: &Exported) -> [String; 6] {
    let (name, rank) = (run.settings.system_name(), run.settings.tuning.rank);
    let model = match exported.kind {
        // vLLM would round f32 to 16 bits, and with that part of the training.
        Kind::Model if exported.dtype == Dtype::F32 => {
            format!(". --served-model-name {} --dtype float32", shell_word(&name))
        }
        Kind::Model => format!(". --served-model-name {}", shell_word(&name)),
        Kind::Adapter => format!(
            "{}{} --tokenizer . --enable-lora --max-lora-rank {} --lora-modules {}",
            shell_word(base),
            commit.map_or(String::new(), |it| format!(" --revision {}", shell_word(it))),
            VLLM_RANKS.into_iter().find(|&it| it >= rank).unwrap_or(rank),
            shell_word(&format!("{name}=."))
        ),
    };
    let request = format!("{:#}", sample_request(&run.settings));
    [
        "## Use\n\nIn this folder, start vLLM:".to_owned(),
        code_block("sh", &format!("vllm serve {model} --generation-config vllm")),
        format!(
            "Then ask as it was asked in training, changing only the question and the passages. `{PROMPT_FILE}` \
             holds the prompt's templates. Unless they say otherwise, each passage is a line, after \
             its title and a colon if it has one."
        ),
        code_block(
            "sh",
            &format!(
                "curl http://localhost:8000/v1/chat/completions -H 'Content-Type: application/json' -d {}",
                shell_word(&request)
            ),
        ),
        "To measure the served model on your own questions:".to_owned(),
        code_block(
            "sh",
            &format!(
                "kr1 eval --endpoint http://localhost:8000 --model {} --config {PROMPT_FILE} --data test.jsonl",
                shell_word(&name)
            ),
        ),
    ]
}

fn results(evaluation: &Evaluation) -> String {
    let summary = summarize(evaluation);
    let mut metrics = vec![Metric::Tife, Metric::Fite, Metric::Cq, Metric::Sc, Metric::Em];
    metrics.retain(|&metric| summary.size(metric) > 0);
    let line = |first: &str, cell: &dyn Fn(Metric) -> String| {
        format!(
            "| {first} | {} |\n",
            metrics.iter().map(|&it| cell(it)).collect::<Vec<_>>().join(" | ")
        )
    };
    let mut table = line("", &|it| format!("{} (n = {})", it.meaning(), summary.size(it)));
    table += &line(":--", &|_| "--:".to_owned());
    for system in &summary.systems {
        table += &line(&code_span(&system.name), &|metric| {
            let (value, (low, high)) = (system[metric].value, system[metric].interval());
            format!("{:.1} [{:.1}, {:.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
        });
    }
    format!("### {}\n\n{}", code_span(&evaluation.name), table.trim_end())
}
