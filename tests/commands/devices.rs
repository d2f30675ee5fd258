//! What a machine without a GPU, and a build without MPI, have to say.

use crate::support::Project;

#[test]
fn without_a_gpu_auto_says_why_and_cuda_is_an_error() {
    let project = Project::new();
    let notes = project.train("--out run --steps 1").notes;
    assert!(notes.contains("Using the CPU") && notes.contains("NVIDIA driver"), "{notes}");
    assert!(!project.train("--out other --steps 1 --device cpu").notes.contains("NVIDIA"));
    for command in ["doctor", "eval --config tiny.toml --data rows.jsonl", "bench gpu"] {
        let outcome = project.run_with(&format!("{command} --device cuda"), &[]);
        assert_eq!((outcome.code, outcome.out.as_str()), (Some(1), ""));
        assert!(outcome.notes.contains("NVIDIA driver"), "{}", outcome.notes);
    }
}

#[test]
fn the_doctor_tests_the_cpu_and_says_why_there_is_no_gpu() {
    let found = Project::new().json("doctor");
    assert_eq!(found["passed"], true);
    assert!(found["checks"].as_array().unwrap().iter().any(|it| it["name"] == "attention"));
    assert!(found["gpu_problem"].as_str().unwrap().contains("NVIDIA driver"));
}

#[test]
#[cfg(not(feature = "mpi"))]
fn a_build_without_mpi_refuses_to_be_one_of_many_ranks() {
    let train = "train --config tiny.toml --data rows.jsonl --out run";
    let outcome = Project::new().run_with(train, &[("OMPI_COMM_WORLD_SIZE", "2")]);
    assert!(
        outcome.code == Some(2) && outcome.notes.contains("--features mpi"),
        "{}",
        outcome.notes
    );
}

#[test]
fn the_default_jobs_benchmark_gives_the_same_weights_in_int8_on_any_number_of_threads() {
    let project = Project::new();
    let flags = "--model model --precision int8 --questions 2 --warm-steps 0 --steps 1";
    let [one, three] =
        [1, 3].map(|threads| project.json(&format!("bench natural {flags} --threads {threads}")));
    assert_eq!(one["weights_checksum"], three["weights_checksum"]);
    let [rate, seconds] = ["tokens_per_second", "step_seconds"].map(|it| one[it].as_f64().unwrap());
    assert_eq!((rate * seconds).round(), 2.0 * 8.0 * 20.0);
    assert!(one["graphs"].is_null());
}
