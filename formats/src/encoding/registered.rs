//! Encodes a record in a registered format, by way of a JSON value.

use serde::Serialize;
use tejo_core::engine::catch_panic;

use crate::registry::RegisteredOutput;

pub(super) struct RegisteredEncoder {
    output: &'static RegisteredOutput,
    /// The program's encoder writes here and not into the block, so that it cannot damage the
    /// records before its own.
    scratch: Vec<u8>,
}

impl RegisteredEncoder {
    pub(super) fn new(output: &'static RegisteredOutput) -> Self {
        Self {
            output,
            scratch: Vec::new(),
        }
    }

    pub(super) fn encode(
        &mut self,
        value: &impl Serialize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let json = serde_json::to_value(value).map_err(|cause| cause.to_string())?;
        self.scratch.clear();
        let encoded = catch_panic(|| self.output.encoder.encode(&json, &mut self.scratch));
        encoded.unwrap_or_else(|panic| Err(panic.to_string()))?;
        out.extend_from_slice(&self.scratch);
        Ok(())
    }

    pub(super) fn terminator(&self) -> &[u8] {
        &self.output.terminator
    }

    pub(super) fn header(&self) -> Option<Vec<u8>> {
        let header = &self.output.header;
        (!header.is_empty()).then(|| header.to_vec())
    }
}
