//! The contract suite, run on every connector that comes with Tejo.
//!
//! Each fixture claims the guarantee that `docs/connectors.md` gives its connector.

mod broken;
mod brokers;
mod files;
mod sockets;
mod tables;

use std::process::Command;

use tejo::connector::contract::run;

use crate::support::not_run;

#[test]
fn file() {
    run(files::OneFile::default);
}

#[test]
fn folder() {
    run(files::Folder::default);
}

#[test]
fn named_pipe() {
    run(files::NamedPipe::default);
}

#[test]
fn tcp() {
    run(sockets::TcpPeer::default);
}

#[test]
fn api() {
    run(sockets::ApiClient::default);
}

#[test]
fn rabbitmq() {
    run(brokers::RabbitQueue::start);
}

#[test]
fn redis_list() {
    run(|| brokers::RedisKey::start(brokers::RedisType::List));
}

#[test]
fn redis_stream() {
    run(|| brokers::RedisKey::start(brokers::RedisType::Stream));
}

#[test]
fn kafka() {
    run(brokers::KafkaTopic::start);
}

#[test]
fn delta_table_in_a_folder() {
    run(tables::DeltaTable::in_folder);
}

#[test]
fn delta_table_on_s3() {
    if Command::new("minio").arg("--version").output().is_err() {
        return not_run("`minio` for S3");
    }
    run(tables::DeltaTable::on_s3);
}

/// The messages as lines of text.
fn join_lines(messages: &[Vec<u8>]) -> Vec<u8> {
    let mut text = messages.join(&b'\n');
    text.push(b'\n');
    text
}

/// The whole lines of a text, without their ends.
fn split_lines(text: &[u8]) -> Vec<Vec<u8>> {
    text.split_inclusive(|byte| *byte == b'\n')
        .filter_map(|line| line.strip_suffix(b"\n"))
        .map(<[u8]>::to_vec)
        .collect()
}
