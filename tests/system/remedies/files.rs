//! The remedies of files and folders.

use std::{os::unix::fs::symlink, process::Command};

use tejo::{io::read_blocks, prelude::*};

use super::{Case, steps::*};
use crate::{
    files::{gzip, numbered_notes as notes},
    reference::*,
    support::*,
};

pub const CASES: &[Case] = &[
    ("files: the input is missing", |trial| {
        trial.write("right", notes(0..3));
        trial.fails(COPY, &["cannot open in", "check the path"]);
        trial.gives(
            &COPY.replace("--in in", "--in right"),
            "out.jsonl",
            notes(0..3),
        );
    }),
    ("files: the folder is empty", |trial| {
        trial.make_folder("in");
        trial.fails(
            COPY,
            &["has no files to read", "wait for some with `--follow`"],
        );
        let process = trial.spawn(&format!("{COPY} --follow"));
        trial.write("in/a.jsonl", notes(0..3));
        wait_until("the file is read", || {
            trial.text("out.jsonl") == notes(0..3)
        });
        process.stop();
        trial.exact(trial.text("out.jsonl"), notes(0..3));
    }),
    ("files: a link leads in a circle", |trial| {
        trial.make_folder("in");
        trial.write("in/a.jsonl", notes(0..3));
        symlink(".", trial.path("in/again")).unwrap();
        trial.fails(COPY, &["more than 16 folders deep", "remove the link"]);
        trial.remove("in/again");
        trial.gives(COPY, "out.jsonl", notes(0..3));
    }),
    ("files: the folder is too deep", |trial| {
        let deep = format!("in{}", "/d".repeat(17));
        trial.make_folder(&deep);
        trial.write(&format!("{deep}/a.jsonl"), notes(0..3));
        trial.fails(COPY, &["give a folder further down"]);
        trial.gives(
            &COPY.replace("--in in", "--in in/d/d"),
            "out.jsonl",
            notes(0..3),
        );
    }),
    ("files: a pipe in a folder", |trial| {
        trial.make_folder("in");
        trial.write("in/a.jsonl", notes(0..3));
        assert!(
            Command::new("mkfifo")
                .arg(trial.path("in/pipe"))
                .status()
                .unwrap()
                .success()
        );
        trial.fails(COPY, &["is a pipe or device inside a folder; move it out"]);
        trial.rename("in/pipe", "pipe");
        trial.gives(COPY, "out.jsonl", notes(0..3));
    }),
    ("files: another input, and the first is put back", |trial| {
        trial.finish_and_add(COPY);
        trial.write("in", notes(7..9));
        trial.fails(
            COPY,
            &[
                "is not the file that was being read",
                "give that file, as it was",
            ],
        );
        trial.write("in", notes(0..5));
        trial.gives(COPY, "out.jsonl", notes(0..5));
    }),
    ("files: another input, and the state is dropped", |trial| {
        trial.finish_and_add(COPY);
        trial.write("in", notes(3..9));
        trial.fails(
            COPY,
            &["is not the file that was being read", "--drop-state notes"],
        );
        trial.gives(
            &format!("{COPY} --drop-state notes"),
            "out.jsonl",
            notes(0..9),
        );
    }),
    ("files: a folder in place of the file", |trial| {
        trial.finish_and_add(COPY);
        trial.make_folder("folder");
        trial.fails(
            &COPY.replace("--in in", "--in folder"),
            &["is a folder, and a file was being read; give that file"],
        );
        trial.gives(COPY, "out.jsonl", notes(0..5));
    }),
    ("files: a file that was being read is gone", |trial| {
        trial.make_folder("in");
        trial.write("in/a.jsonl", notes(0..3));
        trial.follow_until(COPY, "out.jsonl", &notes(0..3)).stop();
        trial.rename("in/a.jsonl", "a.jsonl");
        trial.fails(
            COPY,
            &["in/a.jsonl was being read and is gone; put it back"],
        );
        trial.rename("a.jsonl", "in/a.jsonl");
        trial.gives(COPY, "out.jsonl", notes(0..3));
    }),
    (
        "files: a file that was being read is gone, and the state is dropped",
        |trial| {
            trial.make_folder("in");
            trial.write("in/a.jsonl", notes(0..3));
            trial.follow_until(COPY, "out.jsonl", &notes(0..3)).stop();
            trial.remove("in/a.jsonl");
            trial.write("in/b.jsonl", notes(3..5));
            trial.fails(COPY, &["was being read and is gone", "--drop-state notes"]);
            trial.gives(
                &format!("{COPY} --drop-state notes"),
                "out.jsonl",
                notes(0..5),
            );
        },
    ),
    ("files: a folder with copies was followed", |trial| {
        trial.make_folder("in");
        trial.write("in/a.jsonl.gz", gzip(notes(0..3).as_bytes()));
        trial.follow_until(COPY, "out.jsonl", &notes(0..3)).stop();
        trial.write("in/b.jsonl", notes(3..5));
        trial.fails(COPY, &["go on with `--follow`"]);
        trial.follow_until(COPY, "out.jsonl", &notes(0..5)).stop();
        trial.exact(trial.text("out.jsonl"), notes(0..5));
    }),
    (
        "files: another pipeline is writing, and is stopped",
        |trial| {
            trial.write("in", notes(0..3));
            trial.write("second", notes(3..5));
            let first = trial.follow_until(COPY, "out.jsonl", &notes(0..3));
            trial.fails(
                "run trouble --in second --out out.jsonl",
                &["another pipeline is writing out.jsonl", "stop it"],
            );
            first.stop();
            trial.gives(
                "run trouble --in second --out out.jsonl",
                "out.jsonl",
                notes(3..5),
            );
        },
    ),
    (
        "files: another pipeline is writing, and another output is chosen",
        |trial| {
            trial.write("in", notes(0..3));
            let _first =
                trial.follow_until(COPY_TO_FOLDER, "out/.part-00000000.jsonl", &notes(0..3));
            trial.fails(
                "run trouble --in in --out out",
                &["another pipeline is writing out", "choose another output"],
            );
            trial.gives("run trouble --in in --out other", "other", notes(0..3));
        },
    ),
    (
        "files: the output is another, and `--drop-state` has stood in the job",
        |trial| {
            let standing = format!("{COPY} --drop-state out");
            trial.finish_and_add(&standing);
            trial.write("out.jsonl", "precious\n");
            trial.fails(
                &standing,
                &["`--reset-state out`, after which its output holds only new rows"],
            );
            assert_eq!(trial.text("out.jsonl"), "precious\n");
            trial.gives(
                &format!("{standing} --reset-state out"),
                "out.jsonl",
                notes(3..5),
            );
        },
    ),
    ("files: the output is gone, and is put back", |trial| {
        trial.finish_and_add(COPY);
        trial.rename("out.jsonl", "moved.jsonl");
        trial.fails(
            COPY,
            &["out.jsonl is not there", "give the file that it wrote"],
        );
        trial.rename("moved.jsonl", "out.jsonl");
        trial.gives(COPY, "out.jsonl", notes(0..5));
    }),
    ("files: another output, and the state is dropped", |trial| {
        trial.finish_and_add(COPY);
        trial.write("out.jsonl", "other\n");
        trial.fails(COPY, &["out.jsonl does not begin with", "--drop-state out"]);
        trial.gives(
            &format!("{COPY} --drop-state out"),
            "out.jsonl",
            notes(3..5),
        );
    }),
    (
        "files: a folder's format has changed, and is kept",
        |trial| {
            trial.finish_and_add(COPY_TO_FOLDER);
            trial.fails(
                &COPY_TO_FOLDER.replace("--out out", "--out out?format=text"),
                &["give it the format that it had"],
            );
            trial.gives(COPY_TO_FOLDER, "out", notes(0..5));
        },
    ),
    (
        "files: a folder's format has changed, and the state is dropped",
        |trial| {
            trial.finish_and_add(COPY_TO_FOLDER);
            let command = COPY_TO_FOLDER.replace("--out out", "--out out?format=text");
            trial.fails(&command, &["has written jsonl", "--drop-state out"]);
            trial.gives(
                &format!("{command} --drop-state out"),
                "out",
                notes(0..3) + "3\n4\n",
            );
        },
    ),
    ("files: a folder has parts of another run", |trial| {
        trial.finish_and_add(COPY_TO_FOLDER);
        trial.fails(
            "run trouble --in in --out out",
            &["move the parts away, or choose another folder"],
        );
        trial.gives("run trouble --in in --out other", "other", notes(0..5));
        trial.rename("out/part-00000000.jsonl", "part");
        trial.gives("run trouble --in in --out out", "out", notes(0..5));
    }),
    ("files: a part is removed in a run without state", |trial| {
        let command = "run trouble --in in --out out";
        trial.advised(
            trial.lose_part(command),
            &["keep other programs away", "run again"],
        );
        trial.gives(command, "out", notes(0..3));
    }),
    (
        "files: a checkpoint's part is gone, and is put back",
        |trial| {
            trial.lose_part(COPY_TO_FOLDER);
            trial.fails(
                COPY_TO_FOLDER,
                &["was removed before it could be published; put it back"],
            );
            trial.rename("part", "out/.part-00000000.jsonl");
            trial.gives(COPY_TO_FOLDER, "out", notes(0..3));
        },
    ),
    (
        "files: a checkpoint's part is gone, and the state is dropped",
        |trial| {
            trial.lose_part(COPY_TO_FOLDER);
            trial.append("in", notes(3..5));
            trial.fails(
                COPY_TO_FOLDER,
                &[
                    "was removed before it could be published",
                    "--drop-state out",
                ],
            );
            trial.gives(
                &format!("{COPY_TO_FOLDER} --drop-state out"),
                "out",
                notes(3..5),
            );
        },
    ),
    ("files: the output is the input", |trial| {
        trial.write("in", notes(0..3));
        trial.fails("run trouble --in in --out in", &["choose another output"]);
        trial.gives(COPY, "out.jsonl", notes(0..3));
    }),
    ("files: `api://` as an output", |trial| {
        trial.write("in", notes(0..3));
        trial.fails(
            "run trouble --in in --out api://",
            &["is only a source; give a path"],
        );
        trial.gives(COPY, "out.jsonl", notes(0..3));
    }),
    ("files: a folder as blocks", |trial| {
        trial.write("in.bin", prose(1000));
        trial.make_folder("folder");
        trial.fails(
            "run bzip2 --in folder --out out.bz2",
            &["is a folder; give one file"],
        );
        trial.run("run bzip2 --in in.bin --out out.bz2", 0);
        trial.checked(|| check_bzip2(trial));
    }),
    ("files: the size of blocks", |trial| {
        trial.write("in", "abc");
        trial.advised(
            read_blocks(trial.path("in"), 0).err().unwrap(),
            &["choose from 1 byte to 1 GiB"],
        );
        let pipeline = Pipeline::new("case");
        let out = pipeline
            .source("in", read_blocks(trial.path("in"), 2).unwrap())
            .collect("out");
        pipeline.run().unwrap();
        trial.exact(out.take(), vec!["ab".into(), "c".into()]);
    }),
];
