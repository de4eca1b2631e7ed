//! The options of all connectors as a page of Markdown. The manual's `options.md` is this page.

use tejo_connectors::{OptionSet, OptionSpec};
use tejo_jobs::{ConnectorCatalogue, ConnectorDescription};

use super::{
    COMMAND, FORMATS, FORMATS_SUMMARY, OPTION_SYNTAX, default, endpoint_forms, format_list, values,
};

const TABLE_HEAD: &str = "| Option | Values | Default | Meaning |\n|---|---|---|---|";

pub(super) fn page(program: &str, catalogue: &ConnectorCatalogue) -> String {
    let mut blocks = vec![
        "# Options of endpoints".to_owned(),
        format!(
            "This page is the output of `{program} {COMMAND} --markdown`. `{program} {COMMAND} \
             NAME` shows one section in a terminal."
        ),
        OPTION_SYNTAX.to_owned(),
        "A name with no value means `true`. A `DURATION` is written as `500ms` or `2m`, and a \
         `SIZE` as `500kB` or `64MiB`."
            .to_owned(),
    ];
    for connector in &catalogue.connectors {
        blocks.extend(connector_section(connector));
    }

    blocks.push(format!("## {FORMATS}"));
    blocks.push(FORMATS_SUMMARY.to_owned());
    blocks.push(format!("The formats are: {}.", format_list(catalogue)));
    blocks.extend(catalogue.format_options.iter().map(option_table));
    blocks.join("\n\n") + "\n"
}

/// The section's headings, paragraphs and tables.
fn connector_section(connector: &ConnectorDescription) -> Vec<String> {
    let mut blocks = vec![
        format!("## {name}", name = connector.name),
        connector.summary.clone(),
        format!(
            "Written as {}.",
            code_list(&endpoint_forms(connector), " or ")
        ),
    ];
    blocks.extend(connector.option_sets.iter().map(option_table));
    blocks
}

fn option_table(set: &OptionSet) -> String {
    let mut table = format!("### {title}\n\n{TABLE_HEAD}", title = set.title);
    for option in &set.options {
        let cells = [
            format!("`{name}`", name = option.name),
            code_list(&values(option), ", "),
            default_cell(option),
            option.help.clone(),
        ];
        let cells = cells.map(|cell| cell.replace('|', "\\|"));
        table += &format!("\n| {} |", cells.join(" | "));
    }
    table
}

/// A default of one word is a value, and is set as code. A longer one is a description.
fn default_cell(option: &OptionSpec) -> String {
    match default(option) {
        Some(description) if description.contains([' ', '`']) => description.to_owned(),
        Some(value) => format!("`{value}`"),
        None if option.is_required => "**required**".to_owned(),
        None => String::new(),
    }
}

fn code_list(items: &[&str], separator: &str) -> String {
    let items: Vec<_> = items.iter().map(|item| format!("`{item}`")).collect();
    items.join(separator)
}
