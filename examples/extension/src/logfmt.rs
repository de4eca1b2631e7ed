//! Lines such as `level=warn took=12`. A value ends at the first space.

use serde_json::{Map, Value};
use tejo::io::{Decoder, Encoder, Framer};

pub struct Logfmt;

impl Framer for Logfmt {
    const NAME: &str = "logfmt";
}

impl Decoder for Logfmt {
    fn decode(&self, _head: &[u8], line: &[u8]) -> Result<Option<Value>, String> {
        let mut fields = Map::new();
        for pair in String::from_utf8_lossy(line).split_whitespace() {
            let (key, text) = pair.split_once('=').ok_or("a word has no `=`")?;
            fields.insert(key.to_owned(), text.parse().unwrap_or(Value::from(text)));
        }
        Ok((!fields.is_empty()).then_some(fields.into()))
    }
}

impl Encoder for Logfmt {
    fn encode(&self, record: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        let fields = record.as_object().ok_or("the record has no fields")?;
        let pairs = fields.iter().map(|(key, value)| format!("{key}={value}"));
        // JSON's escape keeps a space from ending its value.
        let pairs = Vec::from_iter(pairs.map(|pair| pair.replace(' ', r"\u0020")));
        out.extend(pairs.join(" ").bytes());
        Ok(())
    }
}
