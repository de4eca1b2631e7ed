//! Fixtures of a file, a folder and a named pipe.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
};

use tejo::connector::contract::{Claim, Fixture, Guarantee};

use super::{join_lines, split_lines};
use crate::support::sorted;

#[derive(Default)]
pub struct OneFile {
    path: PathBuf,
}

impl OneFile {
    /// Makes an empty file, and returns its path as an endpoint.
    pub fn create_in(&mut self, folder: &Path) -> String {
        self.path = folder.join("records.jsonl");
        File::create(&self.path).unwrap();
        self.path.display().to_string()
    }
}

impl Fixture for OneFile {
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        let endpoint = self.create_in(folder) + "?follow";
        Some(Claim::new(endpoint, Guarantee::ExactlyOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        let mut file = File::options().append(true).open(&self.path).unwrap();
        file.write_all(&join_lines(messages)).unwrap();
    }

    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        Some(Claim::new(self.create_in(folder), Guarantee::ExactlyOnce))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        split_lines(&fs::read(&self.path).unwrap())
    }
}

#[derive(Default)]
pub struct Folder {
    path: PathBuf,
    files_sent: usize,
}

impl Fixture for Folder {
    /// Each file is a partition, and a followed folder promises no order among those.
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        self.path = folder.to_owned();
        let endpoint = format!("{}?follow", folder.display());
        Some(Claim::new(endpoint, Guarantee::ExactlyOnce).unordered())
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        self.files_sent += 1;
        let name = format!("{:05}.jsonl", self.files_sent);
        fs::write(self.path.join(name), join_lines(messages)).unwrap();
    }

    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        self.path = folder.to_owned();
        let endpoint = format!("{}?roll_age=100ms", folder.display());
        Some(Claim::new(endpoint, Guarantee::ExactlyOnce))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        let entries = fs::read_dir(&self.path).unwrap();
        let names = sorted(entries.map(|entry| entry.unwrap().file_name()));
        names
            .iter()
            .filter(|name| !name.to_string_lossy().starts_with('.'))
            .flat_map(|name| split_lines(&fs::read(self.path.join(name)).unwrap()))
            .collect()
    }
}

#[derive(Default)]
pub struct NamedPipe {
    /// It is open for both reading and writing, so the pipe keeps its contents between processes.
    pipe: Option<File>,
    /// The file to which all that comes out of the pipe is copied.
    copy: PathBuf,
}

impl NamedPipe {
    fn create_in(&mut self, folder: &Path) -> String {
        let path = folder.join("pipe");
        let made = Command::new("mkfifo").arg(&path).status().unwrap();
        assert!(made.success());
        self.pipe = Some(File::options().read(true).write(true).open(&path).unwrap());
        path.display().to_string()
    }
}

impl Fixture for NamedPipe {
    fn source(&mut self, folder: &Path) -> Option<Claim> {
        Some(Claim::new(self.create_in(folder), Guarantee::AtMostOnce))
    }

    fn send(&mut self, messages: &[Vec<u8>]) {
        let pipe = self.pipe.as_mut().unwrap();
        pipe.write_all(&join_lines(messages)).unwrap();
    }

    fn sink(&mut self, folder: &Path) -> Option<Claim> {
        let endpoint = self.create_in(folder);
        self.copy = folder.join("copy");
        let mut reader = File::open(&endpoint).unwrap();
        let mut copy = File::create(&self.copy).unwrap();
        // The thread ends when the last writer, which is `self.pipe`, is closed.
        std::thread::spawn(move || io::copy(&mut reader, &mut copy));
        Some(Claim::new(endpoint, Guarantee::AtLeastOnce))
    }

    fn received(&mut self) -> Vec<Vec<u8>> {
        split_lines(&fs::read(&self.copy).unwrap())
    }
}
