//! The help, the API and the manual's page on the options of endpoints, which all come from the
//! connectors' declarations. `TEJO_RECORD=1` writes the page anew.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{promises::is_recording, served::*, support::*};

/// What the program prints to a terminal with so many columns.
fn printed(arguments: &str, columns: usize) -> String {
    let scratch = Scratch::new();
    let mut command = scratch.command(arguments);
    Program::of(command.env("COLUMNS", columns.to_string())).finish(0)
}

/// The item of a JSON array that has this value in a field.
#[track_caller]
fn item_with<'a>(array: &'a Value, field: &str, value: &str) -> &'a Value {
    let mut items = array.as_array().unwrap().iter();
    items.find(|item| item[field] == value).unwrap()
}

#[test]
fn the_manuals_page_is_what_the_program_prints() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/options.md");
    let today = printed("connectors --markdown", 40);
    if is_recording() {
        fs::write(&path, &today).unwrap();
    }

    let page = fs::read_to_string(path).unwrap();
    assert_same(
        &Vec::from_iter(today.lines()),
        &Vec::from_iter(page.lines()),
        "docs/options.md differs; record it with TEJO_RECORD=1",
    );
}

#[test]
fn the_connectors_are_listed_with_the_forms_of_their_endpoints() {
    assert_says(
        printed("connectors", 100),
        &[
            "\ntcp: A TCP connection",
            "\n  tcp://HOST:PORT\n",
            "\n  PATH\n  s3://BUCKET/PREFIX\n",
            "\nformats: ",
            "\n  json, jsonl, csv, tsv, text\n",
            "`tejo connectors NAME` shows",
        ],
    );
}

#[test]
fn a_connectors_options_are_shown_by_its_name_or_a_scheme() {
    let help = printed("connectors rabbitmq", 1000);
    assert_says(
        &help,
        &[
            "\n  queue=TEXT\n",
            " [required]\n",
            "\n  prefetch=N\n",
            " [default: 2000]\n",
            "\n  delivery=exactly-once|at-least-once\n",
            "`tejo connectors formats`",
        ],
    );
    // Two structs are declared with this title.
    assert_eq!(help.matches("\nA source:\n").count(), 1, "{help}");

    for name in ["amqp", "AMQPS", "amqp://me:secret@host"] {
        assert_eq!(printed(&format!("connectors {name}"), 1000), help);
    }
    assert_says(printed("connectors formats", 100), &["  time_zone=ZONE\n"]);
}

#[test]
fn the_help_is_wrapped_to_the_terminal() {
    let narrow = printed("connectors redis", 60);
    let wide = printed("connectors redis", 1000);
    let is_too_long = |line: &str| line.chars().count() > 60;

    assert!(wide.lines().any(is_too_long), "{wide}");
    assert!(!narrow.lines().any(is_too_long), "{narrow}");
    assert!(narrow.split_whitespace().eq(wide.split_whitespace()));
}

#[test]
fn a_wrong_name_gets_a_suggestion() {
    let scratch = Scratch::new();
    assert_says(
        scratch.run("connectors rabitmq", 2),
        &["no connector `rabitmq`; did you mean `rabbitmq`?"],
    );

    let refusal = scratch.run("connectors zzz://me:secret@host", 2);
    assert_says(&refusal, &["`zzz`; there are: amqp, amqps, api, "]);
    assert!(!refusal.contains("secret"), "{refusal}");
}

#[test]
fn the_help_of_an_endpoints_flag_points_to_the_command() {
    let help = printed("run trouble -h", 1000);
    for line in help.lines().filter(|line| line.starts_with("  ")) {
        let has_pointer = line.ends_with("[see: tejo connectors]");
        assert_eq!(has_pointer, line.contains("<ENDPOINT>"), "{line}");
    }
    assert_says(help, &["Records with a `text` [see: tejo connectors]"]);
}

#[test]
fn a_read_only_token_gets_the_connectors_from_the_api() {
    let scratch = Scratch::new();
    scratch.write("full", "a-token-that-changes");
    scratch.write("read", "a-token-that-only-looks");
    let mut served = Served::with(scratch, "--token-file full --read-token-file read");
    served.call("GET /connectors", Value::Null, 401);

    served.token = served.text("read");
    let catalogue = served.get("/connectors");
    let connector = |name| item_with(&catalogue["connectors"], "name", name);
    assert_eq!(connector("file")["takes_paths"], true);
    assert_eq!(connector("table")["takes_paths"], true);
    assert_eq!(connector("kafka")["takes_paths"], false);
    assert_eq!(connector("kafka")["schemes"][1]["name"], "kafkas");

    // These two options are of different structs with the same title.
    let source = item_with(&connector("kafka")["option_sets"], "title", "A source");
    let option = |name| item_with(&source["options"], "name", name);
    assert_eq!(option("discover")["default"], "10s");
    assert_eq!(option("until")["choices"], json!(["empty"]));

    assert_eq!(
        item_with(&catalogue["formats"], "name", "csv")["is_writable"],
        true
    );
    let any_source = item_with(&catalogue["format_options"], "title", "Any source");
    let limit = item_with(&any_source["options"], "name", "max_record_size");
    assert_eq!(limit["kind"], "size");
}
