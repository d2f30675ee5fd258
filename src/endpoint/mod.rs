use crate::data::Row;
use crate::eval::Evaluation;
use crate::{Result, Settings};

pub(crate) struct Endpoint;

impl Endpoint {
    pub fn evaluate(&self, _: &Settings, _: &str, _: &[Row], _cot: bool) -> Result<Evaluation> {
        todo!()
    }
}
