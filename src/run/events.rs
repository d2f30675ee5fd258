//! Training curves as a TensorBoard event file.

use std::path::Path;

use prost::Message;
use serde_json::Value;

use crate::Result;

/// TensorBoard reads the files that have `tfevents` in their name.
const FILE: &str = "events.out.tfevents.kr1";

/// The fields that scalars need, of TensorFlow's `Event`, `Summary` and `Summary.Value`.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Scalars>,
}

#[derive(Message)]
struct Scalars {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional so that a zero is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

/// Writes every number in the lines of `metrics.jsonl` to one event file in `dir`, replacing the
/// earlier one. Times count from zero by each step's `seconds`, so a longer run only adds to the
/// end of the file.
pub(super) fn write_events(dir: &Path, steps: &[Value]) -> Result<()> {
    let mut bytes =
        record(&Event { file_version: Some("brain.Event:2".to_owned()), ..Event::default() });
    let mut wall_time = 0.0;
    for (at, line) in steps.iter().enumerate() {
        wall_time += line["seconds"].as_f64().unwrap_or(0.0);
        let scalar = |(key, value): (&String, &Value)| {
            Some(Scalar {
                tag: key.clone(),
                simple_value: Some(value.as_f64().filter(|_| key != "step")? as f32),
            })
        };
        let values = line.as_object().into_iter().flatten().filter_map(scalar).collect();
        bytes.extend(record(&Event {
            wall_time,
            step: line["step"].as_i64().unwrap_or(at as i64 + 1),
            file_version: None,
            summary: Some(Scalars { values }),
        }));
    }
    crate::util::files::write_bytes(&dir.join(FILE), &bytes)
}

/// A TFRecord: the length and the data, each followed by its masked checksum.
fn record(event: &Event) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let masked = crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8);
        masked.to_le_bytes()
    };
    let data = event.encode_to_vec();
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &checksum(&length), &data, &checksum(&data)].concat()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::json;

    use super::*;

    #[test]
    fn the_event_file_equals_the_one_that_tensorboard_writes() {
        let dir = tempfile::tempdir().unwrap();
        let steps =
            [json!({"step": 7, "loss": 0.0, "reward": null, "note": "text", "seconds": 1.5})];
        write_events(dir.path(), &[json!({"step": 1, "earlier": 1})]).unwrap();
        write_events(dir.path(), &steps).unwrap();
        let files: Vec<_> = fs::read_dir(dir.path()).unwrap().collect();
        assert_eq!(files.len(), 1);
        let bytes = fs::read(files[0].as_ref().unwrap().path()).unwrap();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        // The same two events through TensorBoard 2.22's `event_pb2` and `RecordWriter`.
        let expected = concat!(
            "0f000000000000006d532b091a0d627261696e2e4576656e743a32fc9851292a",
            "00000000000000ae8d91f509000000000000f83f10072a1d0a0b0a046c6f7373",
            "15000000000a0e0a077365636f6e6473150000c03fceae617a"
        );
        assert_eq!(hex, expected);
    }
}
