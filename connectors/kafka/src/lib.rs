//! Kafka, through librdkafka. Its calls that wait for a broker block, and so does dropping a
//! client.

mod client;
mod connector;
mod errors;
mod headers;
mod limits;
mod monitor;
mod options;
mod read_back;
mod resume;
mod source;
mod topic;
mod writer;
